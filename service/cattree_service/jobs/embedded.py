"""The worker that `cattree serve` brings along.

It has a process of its own, so that its work never competes with a prediction for the GIL.
"""

import logging
import os
import signal
import subprocess
import threading
from contextlib import suppress

from cattree_service.jobs.processes import follow_parent, spawn
from cattree_service.problems import SetupError

logger = logging.getLogger("cattree_service.jobs.embedded")

_RESTART_DELAY = 2.0
_STOP_TIMEOUT = 8.0


class EmbeddedWorker:
    """Starts the worker's process, and again whenever it dies."""

    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._process = spawn(__name__)
        threading.Thread(target=self._supervise, name="supervisor", daemon=True).start()

    def notify(self) -> None:
        """Tell the worker that the jobs have changed. If it misses this, it looks later."""
        assert self._process.stdin is not None
        with suppress(OSError):
            os.set_blocking(self._process.stdin.fileno(), False)
            self._process.stdin.write(b"\n")

    def stop(self) -> None:
        self._stopping.set()
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_STOP_TIMEOUT)
        self._process.kill()

    def _supervise(self) -> None:
        while True:
            status = self._process.wait()
            if self._stopping.wait(_RESTART_DELAY):
                return
            logger.warning("The worker ended with status %d, and starts again", status)
            self._process = spawn(__name__)


def main() -> None:
    from cattree_service.jobs.pool import ChildPool
    from cattree_service.logs import configure_logging
    from cattree_service.settings import load_settings

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server to act on.
    notified = threading.Event()
    follow_parent(lambda: os.kill(os.getpid(), signal.SIGTERM), lambda line: notified.set())
    configure_logging()
    settings = load_settings()
    children = ChildPool(settings)  # A child warms up while this process imports the rest.

    from cattree_service.jobs.worker import Worker

    worker = Worker(settings, children, notified)

    def stop(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        worker.stop()
        os._exit(0)

    signal.signal(signal.SIGTERM, stop)
    worker.start()
    threading.Event().wait()


if __name__ == "__main__":
    with suppress(SetupError):  # The server meets it too, and reports it.
        main()
