"""Columns of pandas, Polars and Arrow, read through their own methods and never imported."""

import sys
from typing import Any

import numpy as np

from cattree.data.cells import Distinct, RawColumn, from_array
from cattree.data.sources import arrow
from cattree.data.sources.columns import Frame, decode_dictionary, with_nulls, with_offsets


def _is(data: Any, library: str, *classes: str) -> bool:
    """Whoever holds one of a library's objects has imported the library already."""
    module = sys.modules.get(library)
    return module is not None and isinstance(data, tuple(getattr(module, c) for c in classes))


def open_frame(data: Any) -> Frame | None:
    """None if the data is not a frame."""
    if _is(data, "pandas", "DataFrame"):
        labels = data.columns.tolist()
        return Frame(labels, len(data), lambda at: _from_pandas(data[labels[at]]), _nesting(data))
    if _is(data, "polars", "DataFrame"):
        labels = data.columns
        return Frame(labels, len(data), lambda at: _from_polars(data.to_series(at)), _nesting(data))
    if _is(data, "pyarrow", "Table", "RecordBatch"):
        return arrow.open_arrow(data)
    return None


def _nesting(frame: Any) -> list[int]:
    return [position for position, dtype in enumerate(frame.dtypes) if _allows_objects(dtype)]


def _allows_objects(dtype: Any) -> bool:
    if isinstance(dtype, np.dtype):
        return dtype.kind == "O"
    if _is(dtype, "polars", "DataType"):
        return bool(dtype.is_nested() or dtype.is_object())
    return _is(dtype, "pandas", "ArrowDtype") and arrow.may_nest(dtype.pyarrow_dtype)


def may_nest(column: Any) -> bool:
    """Whether one value of a dict of columns is of a type that allows objects."""
    if _is(column, "pyarrow", "Array", "ChunkedArray"):
        return arrow.may_nest(column.type)
    return not hasattr(column, "dtype") or _allows_objects(column.dtype)


def is_column(column: Any) -> bool:
    if isinstance(column, str | bytes | dict | set | frozenset):
        return False
    return getattr(column, "ndim", 1) == 1 and hasattr(column, "__len__")


def read_column(column: Any) -> RawColumn:
    """One value of a dict of columns."""
    if isinstance(column, list):
        return column
    if isinstance(column, np.ndarray):
        return from_array(column)
    if _is(column, "pandas", "Series", "Index", "Categorical"):
        return _from_pandas(sys.modules["pandas"].Series(column))
    if _is(column, "polars", "Series"):
        return _from_polars(column)
    if _is(column, "pyarrow", "Array", "ChunkedArray"):
        return arrow.from_arrow(column)
    return list(column)


def _from_pandas(series: Any) -> RawColumn:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return from_array(series.to_numpy())
    if getattr(dtype, "storage", None) == "pyarrow":
        return arrow.from_arrow(series.array.__arrow_array__())
    if dtype.name == "category":
        return decode_dictionary(_from_pandas(dtype.categories.to_series()), series.array.codes)
    if getattr(dtype, "tz", None) is not None:
        in_utc, local = series.dt.tz_convert(None), series.dt.tz_localize(None)
        return with_offsets(in_utc.to_numpy(), local.to_numpy())
    if dtype.kind in "iufb" and hasattr(dtype, "numpy_dtype"):
        filled = series.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return with_nulls(filled, series.isna().to_numpy())
    return series.tolist()  # type: ignore[no-any-return]


def _from_polars(series: Any) -> RawColumn:
    polars = sys.modules["polars"]
    dtype = series.dtype
    if dtype in (polars.String, polars.Categorical, polars.Enum):
        texts = series.cast(polars.String)
        values = texts.drop_nulls().unique(maintain_order=True)
        index = texts.cast(polars.Enum(values)).to_physical().cast(polars.Int64).fill_null(-1)
        return Distinct(values.to_list(), index.to_numpy().astype(np.intp, copy=False))
    if getattr(dtype, "time_zone", None) is not None:
        return with_offsets(series.to_numpy(), series.dt.replace_time_zone(None).to_numpy())
    if dtype.is_float() or dtype in (polars.Date, polars.Datetime, polars.Duration):
        return from_array(series.to_numpy())
    if dtype.is_integer() and not str(dtype).endswith("128"):
        return with_nulls(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    if dtype.is_nested() or hasattr(dtype, "ext_name"):
        return arrow.open_arrow(series.to_frame().to_arrow()).fetch(0)
    return series.to_list()  # type: ignore[no-any-return]
