"""Tables and their values, for reading and writing files. Nothing here imports numba."""

from cattree.data.cells import Cells, Distinct, Numbers, factorize, to_cells
from cattree.data.inference import Inference
from cattree.data.names import name_of, refuse_repeats
from cattree.data.sources.arrow import pandas_index_columns
from cattree.data.sources.table import Table, as_table, check_size
from cattree.data.spellings.numerals import MARKS, read_numeral
from cattree.data.values import UnusableValueError, plain, quote, quote_all, widen

__all__ = [
    "MARKS",
    "Cells",
    "Distinct",
    "Inference",
    "Numbers",
    "Table",
    "UnusableValueError",
    "as_table",
    "check_size",
    "factorize",
    "name_of",
    "pandas_index_columns",
    "plain",
    "quote",
    "quote_all",
    "read_numeral",
    "refuse_repeats",
    "to_cells",
    "widen",
]
