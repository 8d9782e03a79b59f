"""Writing JSON: plain values, dataclasses, dates and numpy arrays. An undefined number is null."""

import sys
from typing import Any

import numpy as np

if sys.version_info < (3, 15):
    import orjson

    _OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_UTC_Z

    def dumps(value: Any) -> bytes:
        # orjson hands the arrays that are not contiguous to `default`.
        return orjson.dumps(value, default=np.ndarray.tolist, option=_OPTIONS)

else:  # orjson has no wheel for these. pydantic takes four times as long over an array.
    from pydantic_core import to_json

    def dumps(value: Any) -> bytes:
        return to_json(value, fallback=lambda array: array.tolist(), inf_nan_mode="null")
