"""The inside of a worker's child process: warming up, and running one task after another.

The engine is imported late, once the process has given way to its parent.
"""

import os
import queue
import sys
import tempfile
import threading
import time
from typing import Any, BinaryIO

from pydantic_core import from_json, to_json

from cattree_service.job_states import JobStage
from cattree_service.jobs.kinds import KINDS
from cattree_service.jobs.processes import become_child, follow_parent, problem_of
from cattree_service.logs import configure_logging
from cattree_service.settings import Settings, load_settings

_PROGRESS_INTERVAL = 0.1


class Runner:
    def __init__(self, settings: Settings, pipe: BinaryIO) -> None:
        self._settings = settings
        self._pipe = pipe
        self._reporting = threading.RLock()
        self._stage: JobStage = "waiting"
        self._share = self._last_report = 0.0

    def answer(self, kind: str, arguments: dict[str, Any]) -> None:
        self._stage, self._share = "waiting", 0.0
        self._report_progress("reading", 0.0)
        try:
            self.send(result=KINDS[kind].compute(self._settings, self._report_progress, arguments))
        except Exception as error:
            self.send(problem=problem_of(error).to_plain())
        tempfile.tempdir = None

    def send(self, **message: Any) -> None:
        with self._reporting:
            self._pipe.write(to_json(message, inf_nan_mode="null") + b"\n")
            self._pipe.flush()

    def _report_progress(self, stage: JobStage, share: float) -> None:
        """The engine's threads report out of order, so the highest share counts."""
        with self._reporting:
            self._share = max(self._share, float(share))
            if stage != self._stage or time.monotonic() > self._last_report + _PROGRESS_INTERVAL:
                self._stage, self._last_report = stage, time.monotonic()
                self.send(stage=stage, share=self._share)


def main(niceness: int) -> None:
    pipe = os.fdopen(become_child(niceness), "wb")
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    follow_parent(on_gone=lambda: os._exit(0), on_line=lines.put)
    configure_logging()
    runner = Runner(load_settings(), pipe)

    from cattree.internal.training import TRAINING_STEPS, on_compiling

    on_compiling(lambda is_compiling: runner.send(compiling=is_compiling))
    warm_up_steps = list(TRAINING_STEPS)
    while True:
        # A job goes before the remaining steps, and compiles only the kernels that it needs.
        if warm_up_steps and lines.empty():
            warm_up_steps.pop(0)()
        else:
            runner.answer(*from_json(lines.get()))


if __name__ == "__main__":
    main(int(sys.argv[1]))
