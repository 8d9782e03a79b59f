"""An uploaded file -> a stored dataset -> a table."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cattree.errors import InputError
from cattree.internal import Limits
from cattree.internal.tables import Flattened, Table, check_size, inferred_type
from cattree_service.tables.batches import Batch
from cattree_service.tables.sources import Source
from cattree_service.tables.stored import StoredTable, write_dataset


@dataclass(frozen=True)
class TableSummary:
    rows: int
    columns: list[dict[str, str | None]]
    """Each column's `name` and `type`. The type is None where training needs an option."""


def convert(
    source: Path,
    destination: Path,
    *,
    content_type: str,
    max_columns: int,
    max_cells: int = Limits.max_training_cells,
    max_bytes: int | None = None,
    sheet: str | None = None,
) -> TableSummary:
    """Store a file as a dataset, in bounded memory. A fault leaves nothing at `destination`."""
    file = Source.of(source, content_type, sheet)
    limits = Limits(max_columns=max_columns, max_training_cells=max_cells)
    try:
        batches = _within(limits, file.batches(limits, max_bytes))
        write_dataset(destination, batches, is_text=file.is_text)
    except BaseException:
        destination.unlink(missing_ok=True)
        raise
    table: Table = StoredTable(destination)
    with suppress(InputError):  # Training may yet ignore an object that cannot be flattened.
        table = Flattened(table, lambda *_: True, limits)
    columns = [
        {"name": name, "type": inferred_type(name, table.column(name), table.is_text)}
        for name in table.names
    ]
    return TableSummary(table.n_rows, columns)


def _within(limits: Limits, batches: Iterator[Batch]) -> Iterator[Batch]:
    rows = columns = 0
    for batch in batches:
        rows += batch.n_rows
        columns = len(batch.columns)
        check_size(rows, columns, limits)
        yield batch
    if rows == 0 or columns == 0:
        raise InputError("no_rows", "The file has no rows of data.")


def load(path: Path, limits: Limits) -> Table:
    """Open a stored dataset. Its size is checked before any column is read."""
    table = StoredTable(path)
    check_size(table.n_rows, len(table.names), limits)
    return table
