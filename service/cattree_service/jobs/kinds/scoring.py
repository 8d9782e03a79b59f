"""A part of a batch: do one step for some rows in the child, and publish the file that it makes."""

from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cattree_service.batches.options import BATCH_FORMAT, Step
from cattree_service.jobs import workflows
from cattree_service.jobs.kinds.kind import Kind, OnProgress, Records, Running
from cattree_service.problems import Problem
from cattree_service.settings import Settings, load_settings

if TYPE_CHECKING:
    from cattree.internal.serving import ServedModel
    from cattree_service.store.batch_parts import Part
    from cattree_service.store.files import FileStore, StoredFile


class Scoring(Kind["Part"]):
    workflow = workflows.SCORE
    subject = "Part"

    @property
    def records(self) -> Records["Part"]:
        return self.store.parts

    def enqueue_if_due(self, task_id: str) -> None:
        self.store.parts.enqueue_if_due(task_id, self.queue.enqueue_part)

    def work(self, task: "Part", attempt: Running, folder: Path) -> bool:
        import numpy as np

        from cattree_service.batches.summary import summarise_parts

        store, patiently, destination = self.store, attempt.patiently, folder / "part"
        arguments = patiently(self._arguments, task) | {"destination": destination}
        result = patiently(attempt.in_child, arguments)  # The child reads from storage itself.
        counts = np.array(result.pop("counts"), np.int64) if "counts" in result else None
        file = patiently(store.put, "results", task.batch, destination)
        attempt.stop_reporting()
        outcome = task, attempt.owner, file, result, counts
        next_steps = self.queue.enqueue_part, summarise_parts
        if not (won := patiently(store.parts.succeed, *outcome, *next_steps)):
            store.files.discard(file.key)
        return won

    def _arguments(self, part: "Part") -> dict[str, Any]:
        store = self.store
        batch = store.batches.get(part.batch)
        return asdict(part) | {
            "options": BATCH_FORMAT.upgrade(batch.options, batch.format),
            "model": asdict(store.models.version(batch.model, batch.version).file),
            "dataset": asdict(store.datasets.get(batch.dataset).file),
            "earlier": list(map(asdict, store.parts.files(batch.id, part.step - 1))),
        }

    @staticmethod
    def compute(settings: Settings, report: OnProgress, arguments: dict[str, Any]) -> Any:
        from cattree_service.batches.steps import PartWork, read_standing
        from cattree_service.store.files import StoredFile
        from cattree_service.tables.stored import StoredTable

        files, destination = _files(), Path(arguments["destination"])
        earlier = [StoredFile(**each) for each in arguments["earlier"]]
        work = PartWork(
            _model(StoredFile(**arguments["model"])),
            arguments["options"],
            StoredTable(files.open(StoredFile(**arguments["dataset"]))),
            arguments["start"],
            arguments["stop"],
        )
        if arguments["step"] == Step.SCORE:
            standing = read_standing(files.open(*earlier), arguments["number"]) if earlier else None
            return work.score(standing, destination, live_drift=settings.live_drift)
        if arguments["step"] == Step.COUNT:
            work.count(destination)
        else:
            work.add_up([files.copy(file, destination.parent) for file in earlier], destination)
        return {}

    def tidy(self, task: "Part", outcome: str, seconds: float) -> None:
        with suppress(Problem):  # What is left goes when the batch expires.
            if not self.store.batches.get(task.batch).is_live:
                self.store.files.discard(*self.queue.close_batch(task.batch))

    def expire(self) -> None:
        expiry = datetime.now(UTC) - timedelta(seconds=self.settings.batch_retention)
        for batch_id in self.store.batches.ended_before(expiry):
            with suppress(Problem):  # Another worker may be first.
                self.store.files.discard(*self.store.batches.delete(batch_id))
        self.queue.forget_ended_parts()


@cache
def _files() -> "FileStore":
    from cattree_service.store.files import FileStore

    return FileStore(load_settings())


@lru_cache(maxsize=1)
def _model(file: "StoredFile") -> "ServedModel":
    from cattree import load
    from cattree.internal.serving import ServedModel

    return ServedModel(load(BytesIO(_files().read(file))))
