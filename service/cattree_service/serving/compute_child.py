"""The inside of a `ComputeProcess`. It imports only what the functions that it is sent need."""

import os
import pickle
import socket
import sys
from contextlib import suppress
from io import BufferedRWPair

from cattree_service import logs
from cattree_service.jobs.processes import become_child, follow_parent, problem_of
from cattree_service.monitoring import fresh_counts
from cattree_service.monitoring.predictions import collecting_tallies


def _answer_one(stream: BufferedRWPair) -> None:
    result = problem = None
    request_id, function, arguments = pickle.load(stream)
    logs.request_id.set(request_id)
    with collecting_tallies() as tallies:
        try:
            result = function(*arguments)
        except Exception as error:
            problem = problem_of(error).to_plain()
    pickle.dump((result, problem, tallies, fresh_counts.take()), stream, protocol=5)
    stream.flush()


def main(niceness: int) -> None:
    stream = socket.socket(fileno=become_child(niceness)).makefile("rwb")
    follow_parent(on_gone=lambda: os._exit(0))
    logs.configure_logging()
    with suppress(EOFError, ConnectionError):  # The parent has gone.
        while True:
            _answer_one(stream)


if __name__ == "__main__":
    main(int(sys.argv[1]))
