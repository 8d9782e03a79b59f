"""The inside of a child process: its tasks, and the loop that runs them."""

import os
import queue
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

from pydantic_core import from_json, to_json

from cattree_service.job_states import JobStage
from cattree_service.jobs.processes import become_child, follow_parent, problem_of
from cattree_service.jobs.request import read_request
from cattree_service.logs import configure_logging
from cattree_service.settings import Settings, load_settings

_PROGRESS_INTERVAL = 0.1


class Tasks:
    def __init__(self, settings: Settings, pipe: BinaryIO) -> None:
        self._settings = settings
        self._pipe = pipe
        self._reporting = threading.Lock()
        self._stage: JobStage = "waiting"
        self._share = self._last_report = 0.0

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
        from cattree_service.jobs.summary import summarise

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
            self.send(problem=problem_of(error).to_plain())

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


def _warm_up_steps(tasks: Tasks) -> list[Callable[[], object]]:
    """What makes later jobs start sooner, with what the likeliest job needs first."""
    from cattree.internal.training import warm_training

    modules = ("cattree_service.jobs.summary", "cattree_service.tables")
    return [warm_training, *(partial(import_module, name) for name in modules)]


def main(niceness: int, warm: bool) -> None:
    pipe = os.fdopen(become_child(niceness), "wb")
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
