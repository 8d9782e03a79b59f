"""A column's values, as they were sent, in an Arrow array."""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from cattree.internal.tables import Distinct, Durations, Moments, Numbers, RawColumn, by_row
from cattree_service.tables.json_values import json_value

JSON = pa.json_()
"""For values of several types, and for lists and objects. Parquet gets their text."""

_LONG_INTEGER = pa.decimal128(38)
_EXACT = 2**53
_MISFITS = (pa.ArrowException, ValueError, TypeError, OverflowError)


def array_of(column: RawColumn, sent_as: Any = None) -> Any:
    """`sent_as` is the column's type in a Parquet file, which is kept if the values still fit."""
    sent_as = getattr(sent_as, "value_type", None) if _is_dictionary(sent_as) else sent_as
    if isinstance(column, Moments) and column.offsets is not None and sent_as is None:
        column = column.distinct()  # Text can keep each row's own offset.
    if isinstance(column, Numbers | Moments):
        array = _from_numpy(column)
        with suppress(*_MISFITS):
            return array if sent_as is None else array.cast(sent_as)
        return array
    if type(column) is Distinct:
        return _from_values(column.values, sent_as).take(
            pa.array(column.index, mask=column.index < 0)
        )
    return _from_values(by_row(column), sent_as)


def array_as_sent(values: list[Any]) -> Any:
    """Values from a JSON file, for a format of text. It tells 2.0 from 2, and NaN from null."""
    texts = (None if each is None else json.dumps(each, ensure_ascii=False) for each in values)
    return pa.array([text and encodable(text) for text in texts], JSON)


def common_type(types: Iterable[Any]) -> Any:
    """The type that holds the pieces of one column without loss: at worst, text."""
    found = set(types) - {pa.null()}
    for wider in (pa.float64(), _LONG_INTEGER):
        if found == {pa.int64(), wider}:
            return wider
    return pa.string() if len(found) > 1 or JSON in found else next(iter(found), pa.null())


def json_text(value: Any) -> str:
    if isinstance(value, Decimal):
        return format(value, "f")
    if type(value) is float and value.is_integer() and abs(value) < _EXACT:
        value = int(value)  # A dataset does not tell 2 from 2.0.
    text = json.dumps(json_value(value, datetime.isoformat), ensure_ascii=False)
    return encodable(text)


def encodable(text: str) -> str:
    """With half of a surrogate pair spelt out, as JSON spells it."""
    return text.encode(errors="backslashreplace").decode()


def _is_dictionary(kind: Any) -> bool:
    return isinstance(kind, pa.DictionaryType)


def _from_numpy(column: Numbers | Moments) -> Any:
    if isinstance(column, Moments):
        return pa.array(column.array, from_pandas=True)
    is_null = np.isnan(column.array)
    if is_null.all():
        return pa.nulls(len(is_null))
    numbers = np.where(is_null, 0, column.array)
    if isinstance(column, Durations):
        return pa.array((numbers * 1e6).round().astype("m8[us]"), mask=is_null)
    is_whole = (np.abs(numbers) < _EXACT).all() and (numbers == np.floor(numbers)).all()
    return pa.array(numbers.astype(np.int64) if is_whole else numbers, mask=is_null)


def _from_values(values: list[Any], sent_as: Any) -> Any:
    kinds = set(map(type, values)) - {type(None)}
    if sent_as is not None and kinds != {str}:
        with suppress(*_MISFITS):
            return pa.array(values, sent_as)
    if not kinds <= {str, bool, int, float}:
        values = [json_value(value, datetime.isoformat) for value in values]
        kinds = set(map(type, values)) - {type(None)}
    with suppress(*_MISFITS):
        if int in kinds and any(type(each) is int and abs(each) >= _EXACT for each in values):
            if kinds == {int}:
                return pa.array(values, _LONG_INTEGER)
        elif kinds <= {int, float} or kinds in ({str}, {bool}):
            return pa.array(values)
    return pa.array([None if value is None else json_text(value) for value in values], JSON)
