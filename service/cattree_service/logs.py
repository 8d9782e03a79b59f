"""Logs on standard error: lines for people on a terminal, and elsewhere one JSON object a line.

They hold no row values and no keys.
"""

import asyncio
import logging
import sys
import traceback
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from pydantic_core import to_json

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

Entry = dict[str, Any]


def is_for_people() -> bool:
    return sys.stderr.isatty()


def _json_line(entry: Entry) -> bytes:
    return to_json(entry) + b"\n"


def _plain_line(entry: Entry) -> bytes:
    text = entry["message"]
    if entry["logger"] == "access":
        text = "{method} {path} {status} in {duration_ms:,.1f} ms".format_map(entry)
    if entry["level"] != "info":
        text = f"{entry['level'].capitalize()}: {text}"
    if "request_id" in entry and (entry["level"] != "info" or entry.get("status", 0) >= 500):
        text += f" (request {entry['request_id']})"
    lines = [f"{entry['time'].astimezone():%H:%M:%S} {text}"]
    if "exception" in entry:
        lines += [f"    {line}" for line in (*entry["stack"], entry["exception"])]
    return "".join(f"{_escaped(line)}\n" for line in lines).encode()


def _escaped(text: str) -> str:
    """A path may hold line breaks or a terminal's control codes."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


class _Formatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__()
        self._line = _plain_line if is_for_people() else _json_line

    def format(self, record: logging.LogRecord) -> str:
        entry: Entry = {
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
        return self._line(entry).decode().rstrip()


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in ("cattree", "cattree_service"):
        logging.getLogger(name).setLevel(logging.INFO)
    logging.getLogger("uvicorn").setLevel(logging.WARNING if is_for_people() else logging.INFO)
    # DBOS writes plain text through a handler of its own, unless its logger already has one.
    dbos = logging.getLogger("dbos")
    dbos.handlers = [handler]
    dbos.propagate = False


class AccessLog:
    """One line a request. It bypasses `logging`, which takes as long as a small prediction."""

    def __init__(self) -> None:
        self._line = _plain_line if is_for_people() else _json_line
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
        self._lines.append(self._line(entry))

    def _flush(self) -> None:
        lines, self._lines = self._lines, []
        with suppress(OSError):  # A full disk or a closed pipe must not stop predictions.
            sys.stderr.buffer.write(b"".join(lines))
            sys.stderr.buffer.flush()
