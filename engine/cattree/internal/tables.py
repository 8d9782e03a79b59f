"""Tables and their values, for reading and writing files. Nothing here imports numba."""

from cattree.data.cells import (
    Distinct,
    Durations,
    Moments,
    Numbers,
    RawColumn,
    factorize,
    from_dictionary,
    to_cells,
)
from cattree.data.float32 import widen
from cattree.data.inference import inferred_type
from cattree.data.names import name_of, refuse_repeats, with_names
from cattree.data.report import LISTED_ROWS
from cattree.data.sources.columns import by_row
from cattree.data.sources.nested import Flattened, by_dotted_name, objects_around, open_objects
from cattree.data.sources.table import Columns, Table, as_table, check_size
from cattree.data.spellings.numerals import MARKS, read_numeral
from cattree.data.values import UnusableValueError, plain, quote, quote_all, write_zoned

__all__ = [
    "LISTED_ROWS",
    "MARKS",
    "Columns",
    "Distinct",
    "Durations",
    "Flattened",
    "Moments",
    "Numbers",
    "RawColumn",
    "Table",
    "UnusableValueError",
    "as_table",
    "by_dotted_name",
    "by_row",
    "check_size",
    "factorize",
    "from_dictionary",
    "inferred_type",
    "name_of",
    "objects_around",
    "open_objects",
    "plain",
    "quote",
    "quote_all",
    "read_numeral",
    "refuse_repeats",
    "to_cells",
    "widen",
    "with_names",
    "write_zoned",
]
