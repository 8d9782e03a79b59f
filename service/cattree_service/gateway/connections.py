"""Closing connections whose clients have stalled. uvicorn times out only those that are idle."""

import time
from collections.abc import Iterable
from typing import Any


class StalledConnections:
    """Looks at uvicorn's connections now and then, so that a request needs no timer of its own.

    A body that stalls gets a 408 from `serving/receiving.py` instead.
    """

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._first_seen: dict[tuple[Any, Any, int], float] = {}

    def close_overdue(self, connections: Iterable[Any]) -> None:
        now = time.monotonic()
        # The clock starts again with each request, and whenever the client takes more of an answer.
        states = [
            (connection, connection.cycle, connection.transport.get_write_buffer_size())
            for connection in connections
            if _waits_for_client(connection)
        ]
        self._first_seen = {state: self._first_seen.get(state, now) for state in states}
        for (connection, _, _), since in self._first_seen.items():
            if now - since >= self._timeout:
                connection.transport.abort()


def _waits_for_client(connection: Any) -> bool:
    """Whether the client has yet to finish a request's headers, or to read an answer."""
    if connection.transport.get_write_buffer_size():
        return True
    is_answering = connection.cycle is not None and not connection.cycle.response_complete
    return not is_answering and connection.timeout_keep_alive_task is None
