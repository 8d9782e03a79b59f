"""Everything that outlives a process: the registry's database and the stored files."""

from datetime import datetime
from pathlib import Path
from typing import Literal, get_args
from uuid import uuid4

import sqlalchemy as sa

from cattree_service.settings import Settings
from cattree_service.store import tables
from cattree_service.store.batch_parts import PartRegistry
from cattree_service.store.batches import BatchRegistry
from cattree_service.store.database import Database
from cattree_service.store.datasets import DatasetRegistry
from cattree_service.store.drift_counts import DriftCounts
from cattree_service.store.files import FileStore, StoredFile
from cattree_service.store.history import History
from cattree_service.store.jobs import JobRegistry
from cattree_service.store.migrations import migrate
from cattree_service.store.models import ModelRegistry, NewVersion, add_version
from cattree_service.store.spool import Spool

FileKind = Literal["models", "datasets", "requests", "results"]


def new_id() -> str:
    return uuid4().hex


class Store:
    """Every method blocks, and raises a `Problem` whose `is_outage` is true during an outage.

    A file is stored before the row that names it and deleted after, so a crash can leave an
    orphaned file but never a row without one.
    """

    _installation: str

    def __init__(self, settings: Settings) -> None:
        self.spool = Spool(settings)
        self.database = Database(settings)
        self.files = FileStore(settings)
        self.models = ModelRegistry(self.database)
        self.history = History(self.database)
        self.datasets = DatasetRegistry(self.database)
        self.jobs = JobRegistry(self.database, settings.max_waiting_jobs)
        self.batches = BatchRegistry(self.database, settings.max_waiting_jobs)
        self.parts = PartRegistry(self.database)
        self.drift_counts = DriftCounts(self.database)

    def prepare(self) -> None:
        """Create or upgrade the database. Call this before anything else."""
        with self.database.using_reserve():  # Even to read, SQLite must first create its log.
            migrate(self.database)
            with self.database.transaction() as connection:
                self._installation = connection.scalars(sa.select(tables.installation.c.id)).one()

    def put(self, kind: FileKind, owner_id: str, source: Path) -> StoredFile:
        """Store a file under a key that is never used again."""
        key = f"{self._prefix(kind)}{owner_id}-{new_id()[:8]}{source.suffix}"
        return self.files.put(key, source)

    def wait_for_work(self, interval: float, timeout: float) -> None:
        """Return once any job or batch is queued or running, or after `timeout`."""
        live = sa.union_all(
            sa.select(tables.jobs.c.id).where(tables.job_is_live),
            sa.select(tables.batches.c.id).where(tables.batch_is_live),
        )
        self.database.wait_for_row(live.limit(1), interval, timeout)

    def import_version(self, name: str, source: Path, new: NewVersion) -> int:
        """Add a model file as the next version of `name`, without a job."""
        file = self.put("models", new_id(), source)
        with self.database.exclusive() as connection:
            return add_version(connection, name, file, new)

    def discard_orphans(self, older_than: datetime) -> None:
        """Delete this installation's files that no row names and no live job may yet publish.

        Other files are spared, so pointing an empty database at full storage destroys nothing.
        """
        prefixes = map(self._prefix, get_args(FileKind))
        keys = [key for prefix in prefixes for key in self.files.keys(prefix, older_than)]
        # Jobs are read first: one that ends meanwhile then shows up among the versions.
        live_jobs = {*self.jobs.live_ids(), *self.batches.live_ids()}
        naming = (tables.versions, tables.datasets, tables.batch_parts)
        named = sa.union(*(sa.select(table.c.file_key) for table in naming))
        with self.database.transaction() as connection:
            in_use = set(connection.scalars(named))
        for key in set(keys) - in_use:
            if Path(key).name.split("-")[1] not in live_jobs:
                self.files.discard(key)
        self.files.discard_partial_writes(older_than)

    def _prefix(self, kind: FileKind) -> str:
        """Release 0.1.0 would take a result for an orphan if its name began as the others do."""
        return f"{kind}/{'r' if kind == 'results' else ''}{self._installation}-"
