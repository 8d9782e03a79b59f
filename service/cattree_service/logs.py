"""Logs as JSON, one object a line, on standard error. They hold no row values and no keys."""

import asyncio
import logging
import sys
import traceback
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def _line(entry: dict[str, Any]) -> bytes:
    return orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage().strip().encode(errors="replace").decode(),
        }
        if current := request_id.get():
            entry["request_id"] = current
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's message may quote a row, so only its type and its place are logged.
            entry["exception"] = f"{type(error).__module__}.{type(error).__qualname__}"
            entry["stack"] = [
                f"{frame.filename}:{frame.lineno} in {frame.name}"
                for frame in traceback.extract_tb(error.__traceback__)
            ]
        return _line(entry).decode().rstrip()


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in ("cattree", "cattree_service", "uvicorn"):
        logging.getLogger(name).setLevel(logging.INFO)
    # DBOS writes plain text through a handler of its own, unless its logger already has one.
    dbos = logging.getLogger("dbos")
    dbos.handlers = [handler]
    dbos.propagate = False


class AccessLog:
    """One line a request. It bypasses `logging`, which takes as long as a small prediction."""

    def __init__(self) -> None:
        self._lines: list[bytes] = []

    def add(
        self, request_id: str, client: str, method: str, path: str, status: int, seconds: float
    ) -> None:
        if not self._lines:  # Requests that end in one turn of the loop share a write.
            asyncio.get_running_loop().call_soon(self._flush)
        entry = {
            "time": datetime.now(UTC),
            "level": "info",
            "logger": "access",
            "message": "request",
            "request_id": request_id,
            "client": client,
            "method": method,
            "path": path,
            "status": status,
            "duration_ms": int(seconds * 1e6) / 1e3,
        }
        self._lines.append(_line(entry))

    def _flush(self) -> None:
        lines, self._lines = self._lines, []
        with suppress(OSError):  # A full disk or a closed pipe must not stop predictions.
            sys.stderr.buffer.write(b"".join(lines))
            sys.stderr.buffer.flush()
