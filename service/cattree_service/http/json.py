"""Writing JSON. A number that is undefined becomes null."""

from typing import Any

import numpy as np
import orjson
from starlette.responses import Response

_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_UTC_Z


def dumps(value: Any) -> bytes:
    """Plain values, dataclasses, dates and numpy arrays."""
    # orjson hands the arrays that are not contiguous to `default`.
    return orjson.dumps(value, default=np.ndarray.tolist, option=_OPTIONS)


class JsonAnswer(Response):
    """An answer that FastAPI sends as it is. A route's `response_model` only documents it."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return content if isinstance(content, bytes) else dumps(content)
