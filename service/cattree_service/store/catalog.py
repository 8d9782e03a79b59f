"""Every model's versions and aliases, held in memory so that a prediction needs no database."""

import threading
import time
from dataclasses import dataclass, field

import sqlalchemy as sa

from cattree_service.problems import Problem
from cattree_service.store.database import Database
from cattree_service.store.files import StoredFile
from cattree_service.store.tables import aliases, installation, job_is_live, jobs, versions

# A number, a number as text, an alias or "latest". None asks for the model's default.
VersionRef = int | str | None
# A version's number and file, and the threshold of the alias that led to it.
Resolved = tuple[int, StoredFile, float | None]

DEFAULT_ALIAS = "production"


@dataclass(slots=True)
class ModelEntry:
    """`files` is by version number, in rising order, and is never empty."""

    name: str
    files: dict[int, StoredFile] = field(default_factory=dict)
    aliases: dict[str, int] = field(default_factory=dict)
    thresholds: dict[str, float] = field(default_factory=dict)  # of the aliases that have one

    @property
    def latest(self) -> int:
        return next(reversed(self.files))

    def resolve(self, ref: VersionRef) -> int:
        if ref is None:
            return self.aliases.get(DEFAULT_ALIAS) or self.latest
        if ref == "latest":
            return self.latest
        is_number = isinstance(ref, int) or (ref.isascii() and ref.isdigit() and len(ref) < 20)
        number = int(ref) if is_number else self.aliases.get(str(ref))
        if number is None or number not in self.files:
            raise Problem(
                "unknown_version",
                f"Model '{self.name}' has no version {ref!r}. Its latest is {self.latest}, and "
                f"its aliases are: {', '.join(sorted(self.aliases)) or 'none'}.",
            )
        return number

    def threshold(self, ref: VersionRef) -> float | None:
        """That of the alias through which `ref` resolves. A number goes through none."""
        return self.thresholds.get(DEFAULT_ALIAS if ref is None else str(ref))


def unknown_model(name: str, live_job: str | None = None) -> Problem:
    reason = (
        f" yet. Its job is still queued or running: GET /jobs/{live_job}?wait=60 waits for it."
        if live_job
        else ". A model exists once a job for it has succeeded; GET /models lists them."
    )
    return Problem("unknown_model", f"There is no model named {name!r}{reason}")


def absent_model(connection: sa.Connection, name: str) -> Problem:
    """The refusal of a name that has no versions, which tells of a job that is making one."""
    return unknown_model(name, _live_jobs(connection, jobs.c.model == name).get(name))


def _live_jobs(connection: sa.Connection, *where: sa.ColumnElement[bool]) -> dict[str, str]:
    """The id of each model's earliest live job."""
    query = sa.select(jobs.c.model, jobs.c.id).where(job_is_live, *where)
    return {row.model: row.id for row in connection.execute(query.order_by(jobs.c.position.desc()))}


def read_entries(connection: sa.Connection, *where: sa.ColumnElement[bool]) -> list[ModelEntry]:
    """One statement, so that no alias is seen without its version."""
    rows = connection.execute(
        sa.select(
            *versions.c["model", "number", "file_key", "file_sha256", "file_size"],
            *aliases.c["name", "threshold"],
        )
        .outerjoin(aliases)
        .where(*where)
        .order_by(versions.c.model, versions.c.number, aliases.c.name)
    )
    entries: list[ModelEntry] = []
    for row in rows:
        if not entries or entries[-1].name != row.model:
            entries.append(ModelEntry(row.model))
        entries[-1].files[row.number] = StoredFile.of(row)
        if row.name is not None:
            entries[-1].aliases[row.name] = row.number
        if row.threshold is not None:
            entries[-1].thresholds[row.name] = row.threshold
    return entries


class Catalog:
    def __init__(self, database: Database) -> None:
        self.entries: dict[str, ModelEntry] = {}
        self._database = database
        self._revision: int | None = None
        self._as_of = 0.0
        self._lock = threading.Lock()

    def refresh(self) -> None:
        """Afterwards the catalog holds every change that was committed before the call."""
        started = time.monotonic()
        with self._database.reading() as connection:
            revision = connection.scalar(sa.select(installation.c.revision))
            with self._lock:
                if revision == self._revision:
                    self._as_of = max(self._as_of, started)
                    return
            entries = {entry.name: entry for entry in read_entries(connection)}
        with self._lock:
            if started > self._as_of:  # A slow refresh must not undo a later one.
                self.entries, self._revision, self._as_of = entries, revision, started

    def live_jobs(self) -> dict[str, str]:
        with self._database.transaction() as connection:
            return _live_jobs(connection)

    def resolve(self, name: str, ref: VersionRef) -> Resolved:
        entry = self.entries.get(name)
        if entry is None:
            raise unknown_model(name)
        number = entry.resolve(ref)
        return number, entry.files[number], entry.threshold(ref)
