"""Cells as JSON carries them."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

import numpy as np

from cattree.internal.tables import UnusableValueError, plain, write_zoned


def json_value(value: Any, write: Callable[[datetime], str] = write_zoned) -> Any:
    """`write` spells a zoned time. A duration becomes seconds, which every model reads."""
    if isinstance(value, list | tuple | set | frozenset) or _is_array(value):
        return [json_value(item, write) for item in value]
    if isinstance(value, Mapping):
        return {str(key): json_value(item, write) for key, item in value.items()}
    try:
        spelt = plain(value)
    except UnusableValueError:  # Its column may be one that the model does not use.
        return value if isinstance(value, float | str) else str(value)
    return write(value) if spelt is not None and is_zoned(value) else spelt


def is_zoned(value: Any) -> bool:
    return isinstance(value, datetime) and value.tzinfo is not None and bool(value.utcoffset())


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 0
