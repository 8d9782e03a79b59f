"""Columns of pandas, Polars and Arrow, read through their own methods and never imported."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cattree.data.cells import (
    Distinct,
    RawColumn,
    from_array,
    from_dictionary,
    to_cells,
)

Frame = tuple[Sequence[Any], int, Callable[[int], RawColumn]]


def _is(data: Any, library: str, *classes: str) -> bool:
    """Whoever holds one of a library's objects has imported the library already."""
    module = sys.modules.get(library)
    return module is not None and isinstance(data, tuple(getattr(module, c) for c in classes))


def open_frame(data: Any) -> Frame | None:
    """A frame's labels, its length and a reader of its columns; None if it is not a frame."""
    if _is(data, "pandas", "DataFrame"):
        labels = data.columns.tolist()
        return labels, len(data), lambda position: _from_pandas(data[labels[position]])
    if _is(data, "polars", "DataFrame"):
        return data.columns, data.height, lambda position: _from_polars(data.to_series(position))
    if _is(data, "pyarrow", "Table", "RecordBatch"):
        index = pandas_index_columns(data.schema.pandas_metadata)
        kept = [position for position, name in enumerate(data.column_names) if name not in index]
        data = data.select(kept)
        return data.column_names, data.num_rows, lambda position: _from_arrow(data.column(position))
    return None


def pandas_index_columns(metadata: Any) -> set[str]:
    """The columns in which pandas stored an unnamed index. They are not part of the table."""
    names = metadata.get("index_columns") if isinstance(metadata, dict) else None
    stored = names if isinstance(names, list) else []
    return {name for name in stored if isinstance(name, str) and name.startswith("__index_level_")}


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
        return _from_arrow(column)
    return list(column)


def _with_nulls(filled: Any, is_null: Any) -> RawColumn:
    """Nulls are masked, not made NaN, so that integers never pass through a float."""
    return from_array(np.ma.MaskedArray(filled, is_null) if is_null.any() else filled)


def _look_up(dictionary: RawColumn, index: Any) -> Distinct:
    entries = to_cells(dictionary).distinct()
    return from_dictionary(entries.values, np.append(entries.index, -1)[index])


def _from_pandas(series: Any) -> RawColumn:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return from_array(series.to_numpy())
    if getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(series.array.__arrow_array__())
    if dtype.name == "category":
        return _look_up(_from_pandas(dtype.categories.to_series()), series.array.codes)
    if getattr(dtype, "tz", None) is not None:
        return from_array(series.dt.tz_convert(None).to_numpy())
    if dtype.kind in "iufb" and hasattr(dtype, "numpy_dtype"):
        filled = series.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return _with_nulls(filled, series.isna().to_numpy())
    return series.tolist()  # type: ignore[no-any-return]


def _from_polars(series: Any) -> RawColumn:
    polars = sys.modules["polars"]
    dtype = series.dtype
    if dtype in (polars.String, polars.Categorical, polars.Enum):
        texts = series.cast(polars.String)
        values = texts.drop_nulls().unique(maintain_order=True)
        index = texts.cast(polars.Enum(values)).to_physical().cast(polars.Int64).fill_null(-1)
        return Distinct(values.to_list(), index.to_numpy().astype(np.intp, copy=False))
    if dtype.is_float() or dtype in (polars.Date, polars.Datetime, polars.Duration):
        return from_array(series.to_numpy())
    if dtype.is_integer() and not str(dtype).endswith("128"):
        return _with_nulls(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    return series.to_list()  # type: ignore[no-any-return]


def _from_arrow(array: Any) -> RawColumn:
    pyarrow = sys.modules["pyarrow"]
    types, kind = pyarrow.types, array.type
    is_text = types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)
    if is_text:
        array = array.dictionary_encode()
    if isinstance(array, pyarrow.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if is_text or types.is_dictionary(kind):
        index = array.indices
        if index.null_count:
            index = index.cast(pyarrow.int64()).fill_null(-1)
        if is_text:
            return Distinct(array.dictionary.to_pylist(), index.to_numpy().astype(np.intp))
        return _look_up(_from_arrow(array.dictionary), index.to_numpy())
    if types.is_integer(kind):
        is_null = array.is_null().to_numpy(zero_copy_only=False)
        return _with_nulls(array.fill_null(0).to_numpy(), is_null)
    numpy_has = (types.is_floating, types.is_timestamp, types.is_date, types.is_duration)
    if any(test(kind) for test in numpy_has):
        return from_array(array.to_numpy(zero_copy_only=False))
    return array.to_pylist()  # type: ignore[no-any-return]
