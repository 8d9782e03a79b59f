"""Writing JSON. A number that is undefined becomes null."""

from typing import Any

import numpy as np
import orjson

_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_UTC_Z


def dumps(value: Any) -> bytes:
    """Plain values, dataclasses, dates and numpy arrays."""
    # orjson hands the arrays that are not contiguous to `default`.
    return orjson.dumps(value, default=np.ndarray.tolist, option=_OPTIONS)
