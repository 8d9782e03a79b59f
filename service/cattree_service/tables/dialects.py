"""How a delimited file marks its cells: the separator, and what a quote means."""

import csv
import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cattree_service.tables.layout import (
    MOST_TITLE_ROWS,
    Row,
    find_header,
    has_number,
    is_empty,
    usual_width,
)

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = ",;\t|"
_RARE_SEPARATORS = "\x01\x1f^~"
_ESCAPED_QUOTE = '\\"'


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    escape: str | None = None
    quoted: bool = True

    def read(self, lines: Iterable[str]) -> "Reader":
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            escapechar=self.escape,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )

    def rows(self, sample: list[str]) -> list[Row]:
        """The rows up to the first that is malformed, which is reported when the file is read."""
        rows: list[Row] = []
        with suppress(csv.Error):
            rows.extend(self.read(sample))
        return rows


def find_dialect(
    sample: list[str], usual_delimiter: str, all_lines: Callable[[], Iterator[str]]
) -> Dialect:
    """The first lines settle the separator. A quote counts wherever in the file it comes."""
    delimiter = _find_delimiter(sample, usual_delimiter)
    standard, *others = _quotings(delimiter, sample, all_lines)
    fitting = (each for each in (standard, *others) if _reads_whole(each, all_lines()))
    return next(fitting, standard) if others else standard


def _find_delimiter(sample: list[str], usual: str) -> str:
    def fit(delimiter: str) -> tuple[bool, int, int]:
        return max(
            _fit(each.rows(sample)) for each in _quotings(delimiter, sample, sample.__iter__)
        )

    fits = {delimiter: fit(delimiter) for delimiter in dict.fromkeys(usual + _SEPARATORS)}
    best = max(fits, key=fits.__getitem__)
    for rare in _RARE_SEPARATORS if fits[best][0] else _RARE_SEPARATORS + " ":
        if _splits_evenly(rare, sample) and fit(rare)[:2] > fits[best][:2]:
            return rare
    return best


def _quotings(
    delimiter: str, sample: list[str], lines: Callable[[], Iterator[str]]
) -> Iterator[Dialect]:
    """The standard one first."""
    yield Dialect(delimiter)
    if any(_ESCAPED_QUOTE in line for line in lines()):
        yield Dialect(delimiter, escape="\\")
    # Plain TSV gives quotes no meaning.
    is_plain = delimiter == "\t" and any("\t" in line for line in sample)
    if is_plain and not quotes_names(sample) and any('"' in line for line in lines()):
        yield Dialect(delimiter, quoted=False)


def quotes_names(sample: list[str]) -> bool:
    first = next((line.strip() for line in sample if line.strip()), "")
    return first.startswith('"') and first.endswith('"') and first.count('"') > 2


def _reads_whole(dialect: Dialect, lines: Iterator[str]) -> bool:
    try:
        deque(dialect.read(lines), maxlen=0)
    except csv.Error:
        return False
    return True


def _fit(rows: list[Row]) -> tuple[bool, int, int]:
    """Larger is better: whether the rows split at all, how many agree, and into how many cells."""
    filled = [row for row in rows if not is_empty(row)]
    split = [row for row in filled if len(row) > 1]
    if not split or 2 * len(split) < len(filled) - MOST_TITLE_ROWS:
        return False, len(filled), 1
    width = usual_width(split)
    header = rows[find_header(rows)]
    agreeing = sum(len(row) == width for row in split)
    return len(header) > 1, agreeing, width


def _splits_evenly(delimiter: str, sample: list[str]) -> bool:
    """The test for a separator that could as well be part of a single column's text."""
    rows = [row for row in Dialect(delimiter).rows(sample) if not is_empty(row)]
    if len(rows) < 2 or len(rows[0]) < 2:
        return False
    if {len(row) - len(rows[0]) for row in rows[1:]} not in ({0}, {1}):
        return False
    return delimiter != " " or quotes_names(sample) or _are_alike(rows[1:], [])


def rows_in_stray_quotes(
    row: Row, dialect: Dialect, width: int, known: list[set[str]]
) -> list[Row]:
    """The rows that two stray quotes merged into this one, or none if its quotes are meant.

    `known` has some values of each column.
    """
    long_cells = [position for position, cell in enumerate(row) if "\n" in cell or "\r" in cell]
    if len(long_cells) != 1:
        return []
    [position] = long_cells
    written = '"' + row[position].replace('"', '""') + '"'
    lines = io.StringIO(written, newline="")
    rows = list(Dialect(dialect.delimiter, quoted=False).read(lines))
    rows[0], rows[-1] = row[:position] + rows[0], rows[-1] + row[position + 1 :]
    rows = [each for each in rows if not is_empty(each)]
    if any(len(each) != width for each in rows):
        return []
    # A text of a few lines often has a comma in each, but hardly ever a tab.
    signs = (dialect.delimiter == "\t") + (len(rows) > 2) + _are_alike(rows, known)
    return rows if signs >= 2 else []


def _are_alike(rows: list[Row], known: list[set[str]]) -> bool:
    """Whether some column has a number in every row, or one of its known values."""
    columns = list(zip(*rows, strict=True))
    return any(all(has_number([cell]) for cell in column) for column in columns) or any(
        values.issuperset(column) for values, column in zip(known, columns, strict=False)
    )
