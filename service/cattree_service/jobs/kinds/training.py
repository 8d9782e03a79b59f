"""A training job: fit in the child, and publish the version."""

import tempfile
from datetime import UTC, datetime, timedelta
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cattree_service.jobs import workflows
from cattree_service.jobs.kinds.kind import Kind, OnProgress, Records, Running
from cattree_service.jobs.request import read_request
from cattree_service.problems import Problem
from cattree_service.provenance import Source
from cattree_service.settings import Settings

if TYPE_CHECKING:
    from cattree_service.store.jobs import Job
    from cattree_service.store.models import Version

_JOBS_DELETED_AT_ONCE = 500


class Training(Kind["Job"]):
    workflow = workflows.TRAIN
    subject = "Job"

    @property
    def records(self) -> Records["Job"]:
        return self.store.jobs

    def enqueue_if_due(self, task_id: str) -> None:
        self.store.jobs.enqueue_if_due(task_id, self.queue.enqueue)

    def work(self, task: "Job", attempt: Running, folder: Path) -> bool:
        from cattree_service.jobs.succession import unlike_served
        from cattree_service.store.models import NewVersion

        store, patiently, model_path = self.store, attempt.patiently, folder / "model.joblib"

        def path_of(dataset_id: str | None) -> Path | None:
            if dataset_id is None:
                return None
            dataset = patiently(store.datasets.get, dataset_id)
            return patiently(store.files.local_path, dataset.file, folder)

        arguments = {
            "request": patiently(store.files.local_path, task.request, folder),
            "request_format": task.format,
            "dataset": path_of(task.dataset),
            "validation_dataset": path_of(task.validation_dataset),
            "destination": model_path,
        }
        made = attempt.in_child(arguments)
        if served := patiently(self._served_version, task.model):
            made["summary"]["warnings"] += unlike_served(
                made["summary"], served.summary, served.number
            )
        release = metadata.version("cattree")
        source = Source(job=task.id, dataset=task.dataset, rows=made["rows"], release=release)
        new = NewVersion(made["summary"], made["metadata"], source)
        file = patiently(store.put, "models", task.id, model_path)
        attempt.stop_reporting()
        if not (won := patiently(store.jobs.succeed, task, attempt.owner, file, new)):
            store.files.discard(file.key)
        return won

    def _served_version(self, model: str) -> "Version | None":
        try:
            return self.store.models.version(model, None)
        except Problem as problem:
            if problem.code not in ("unknown_model", "unknown_version"):
                raise
            return None

    @staticmethod
    def compute(settings: Settings, report: OnProgress, arguments: dict[str, Any]) -> Any:
        from cattree.internal.training import fit
        from cattree_service import tables
        from cattree_service.jobs.summary import summarise

        destination, limits = Path(arguments["destination"]), settings.training_limits
        # A large table's codes go to a temporary file, and /tmp may itself be in memory.
        tempfile.tempdir = str(destination.parent)
        body = read_request(Path(arguments["request"]), arguments["request_format"])
        dataset, validation = arguments["dataset"], arguments["validation_dataset"]
        table = tables.load(Path(dataset), limits) if dataset else None
        n_rows = len(body.rows or ()) if table is None else table.n_rows
        model = fit(
            body.rows if table is None else table,
            body.options(),
            validation=tables.load(Path(validation), limits)
            if validation
            else body.validation_rows,
            limits=limits,
            progress=report,
        )
        report("saving", 0.0)  # The highest share so far counts.
        model.save(destination)
        return {"summary": summarise(model), "metadata": body.metadata or {}, "rows": n_rows}

    def tidy(self, task: "Job", outcome: str, seconds: float) -> None:
        from cattree_service.monitoring.jobs import count_job

        count_job(outcome, seconds)
        self.store.files.discard(task.request.key)

    def expire(self) -> None:
        expiry = datetime.now(UTC) - timedelta(seconds=self.settings.job_retention)
        while job_ids := self.store.jobs.ended_before(expiry, _JOBS_DELETED_AT_ONCE):
            self.queue.client.delete_workflows(job_ids)
            self.store.jobs.delete(job_ids)
