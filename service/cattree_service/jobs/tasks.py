"""The inside of a child process: its tasks, and the loop that runs them.

Each task imports what it needs, so a child that only checks uploads starts quickly.
"""

import errno
import logging
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

from pydantic_core import from_json, to_json

from cattree.errors import CattreeError
from cattree_service.job_states import JobStage
from cattree_service.jobs.processes import follow_parent
from cattree_service.jobs.request import check_request, read_request
from cattree_service.logs import configure_logging
from cattree_service.problems import Problem, disk_full
from cattree_service.settings import Settings, load_settings

logger = logging.getLogger("cattree_service.jobs.tasks")

_PROGRESS_INTERVAL = 0.1


class Tasks:
    def __init__(self, settings: Settings, pipe: BinaryIO) -> None:
        self._settings = settings
        self._pipe = pipe
        self._reporting = threading.Lock()
        self._stage: JobStage = "waiting"
        self._share = self._last_report = 0.0

    def check(self, request: str) -> dict[str, Any]:
        return asdict(check_request(Path(request), self._settings))

    def convert(
        self, source: str, destination: str, content_type: str, sheet: str | None
    ) -> dict[str, Any]:
        from cattree_service import tables

        summary = tables.convert(
            Path(source),
            Path(destination),
            content_type=content_type,
            max_columns=self._settings.max_columns,
            max_cells=self._settings.max_training_cells,
            max_bytes=self._settings.max_dataset_bytes,
            sheet=sheet,
        )
        return {"rows": summary.rows, "columns": summary.columns}

    def fit(
        self,
        request: str,
        request_format: int,
        dataset: str | None,
        validation_dataset: str | None,
        destination: str,
    ) -> dict[str, Any]:
        from cattree.internal.training import fit
        from cattree_service import tables
        from cattree_service.store.summary import summarise

        limits = self._settings.training_limits
        body = read_request(Path(request), request_format)
        model = fit(
            tables.load(Path(dataset), limits) if dataset else body.rows,
            body.options(),
            validation=(
                tables.load(Path(validation_dataset), limits)
                if validation_dataset
                else body.validation_rows
            ),
            limits=limits,
            progress=self._report_progress,
        )
        self._report_progress("saving", self._share)
        model.save(Path(destination))
        return summarise(model)

    def answer(self, name: str, arguments: dict[str, Any]) -> None:
        task: Callable[..., Any] = getattr(self, name)
        self._stage, self._share = "waiting", 0.0
        self._report_progress("reading", 0.0)
        try:
            self.send(result=task(**arguments))
        except Exception as error:
            self.send(problem=_problem_of(error).to_plain())

    def send(self, **message: Any) -> None:
        self._pipe.write(to_json(message, inf_nan_mode="null") + b"\n")
        self._pipe.flush()

    def _report_progress(self, stage: JobStage, share: float) -> None:
        """The engine's threads report out of order, so the highest share counts."""
        with self._reporting:
            self._share = max(self._share, float(share))
            if stage != self._stage or time.monotonic() > self._last_report + _PROGRESS_INTERVAL:
                self._stage, self._last_report = stage, time.monotonic()
                self.send(stage=stage, share=self._share)


def _problem_of(error: Exception) -> Problem:
    if isinstance(error, Problem | CattreeError):
        return Problem.of(error)
    if isinstance(error, MemoryError):
        return Problem("memory_limit_exceeded", "The work needed more memory than the server has.")
    if os.strerror(errno.ENOSPC) in str(error):  # DuckDB passes on the system's error as text.
        return disk_full()
    logger.error("A task failed", exc_info=error)
    kind = type(error).__name__
    return Problem("internal_error", f"The work failed with {kind}. The server's log has more.")


def _warm_up_steps(tasks: Tasks) -> list[Callable[[], object]]:
    """What makes later jobs start sooner, with what the likeliest job needs first."""
    from cattree.internal.training import warm_training

    modules = ("cattree_service.store.summary", "cattree_service.tables")
    return [warm_training, *(partial(import_module, name) for name in modules)]


def main(niceness: int, warm: bool) -> None:
    # A signal to the whole process group is for the parent to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.nice(niceness)
    with suppress(OSError):  # If the container runs out of memory, this process goes first.
        Path("/proc/self/oom_score_adj").write_text("1000")

    # Whatever a library prints must not reach the parent as a message.
    pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    follow_parent(on_gone=lambda: os._exit(0), on_line=lines.put)

    configure_logging()
    tasks = Tasks(load_settings(), pipe)
    steps = _warm_up_steps(tasks) if warm else []
    while True:
        # A task goes before the remaining steps, and compiles only the kernels that it needs.
        if steps and lines.empty():
            steps.pop(0)()
        else:
            tasks.answer(*from_json(lines.get()))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] == "warm")
