"""Answers in JSON."""

from typing import Any

from starlette.responses import Response

from cattree_service.bodies.writing import dumps


class JsonAnswer(Response):
    """An answer that FastAPI sends as it is. A route's `response_model` only documents it."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return content if isinstance(content, bytes) else dumps(content)
