"""What stands for "missing" among numbers, dates and durations."""

import math
import re
from collections.abc import Iterable

import numpy as np

from cattree.data.cells import Cells, Distinct, Moments, Numbers
from cattree.data.spellings.numerals import read_numeral

NO_VALUE = frozenset({"", "na", "n/a", "nan", "null", "none", "?", "-"})
"""The ordinary words for it, in lower case."""

_NULL_MARKERS = frozenset(
    {"\\n", "(null)", "<null>", "[null]", "{null}", "nil", "<nil>", "undefined", "(blank)"}
    | {"<na>", "nat", "n.a.", ".", "--", "\u2013", "\u2014"}
)
# Nearly all error cells end in ! or ?, which tells them from hashtags. "Not available" does not.
_ERROR_CELL_OR_ZERO_DATE = re.compile(
    r"#[¡¿]?[^\W\d][\w/. ]{0,24}[!?]|#[^\W\d][/.][^\W\d](?: [\w/. ]{1,40})?|#{3,}"
    r"|#(?:NA|NV|YOK|HIÁNYZIK|NENÍ_K_DISPOZICI|NEDOSTUPNÝ|BRAK|GETTING_DATA|Error|ERROR)"
    r"|(?:Err|Fehler): ?\d{3}|0000-00-00(?:[ T]00:00:00(?:\.0+)?)?"
)
_WORDS = NO_VALUE | _NULL_MARKERS
_LONGEST = 50


def is_no_value(key: str) -> bool:
    """True for those words, a database's null marker, or an error cell in any language."""
    if len(key) > _LONGEST:
        return False
    if key.lower() in _WORDS:
        return True
    return key[0] in "#EF0" and _ERROR_CELL_OR_ZERO_DATE.fullmatch(key) is not None


def listed_infinities(missing: Iterable[str]) -> tuple[float, ...]:
    """The infinities that the keys of `missing_values` spell."""
    numbers = (read_numeral(key, None) for key in missing if "inf" in key.lower())
    return tuple(number for number in numbers if number is not None and math.isinf(number))


def without_infinities(cells: Cells, infinities: tuple[float, ...]) -> Cells:
    """The column with these infinities missing. Any other is refused when it is read."""
    if not infinities or isinstance(cells, Moments):
        return cells
    if isinstance(cells, Numbers):
        return cells.only(~np.isin(cells.array, infinities))
    values = [
        None if isinstance(value, float | np.floating) and value in infinities else value
        for value in cells.values
    ]
    return Distinct(values, cells.index)
