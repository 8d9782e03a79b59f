"""Models, their versions and their aliases."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from cattree_service.problems import Problem
from cattree_service.provenance import Source, unrecorded_source
from cattree_service.store.catalog import ModelEntry, VersionRef, absent_model, read_entries
from cattree_service.store.database import Database
from cattree_service.store.files import StoredFile
from cattree_service.store.history import record
from cattree_service.store.in_use import refuse_if_scoring
from cattree_service.store.tables import (
    aliases,
    batches,
    job_is_live,
    jobs,
    models,
    now,
    versions,
)


@dataclass(frozen=True)
class Version:
    model: str
    number: int
    aliases: list[str]
    job: str | None
    file: StoredFile
    summary: dict[str, Any]
    created_at: datetime
    metadata: dict[str, Any]
    source: Source


@dataclass(frozen=True)
class NewVersion:
    summary: dict[str, Any]
    metadata: dict[str, Any] = field(default_factory=dict)
    source: Source | None = None


class Placement(NamedTuple):
    """Where an alias points, if anywhere."""

    version: int | None = None
    threshold: float | None = None


def add_version(
    connection: sa.Connection,
    model: str,
    file: StoredFile,
    new: NewVersion,
    job: str | None = None,
    request_id: str | None = None,
) -> int:
    """Give `model` its next version. The transaction must be exclusive."""
    number: int | None = connection.scalar(
        models.update()
        .where(models.c.name == model)
        .values(last_version=models.c.last_version + 1)
        .returning(models.c.last_version)
    )
    if number is None:
        number = 1
        connection.execute(models.insert().values(name=model, last_version=number))
    moment = now()
    connection.execute(
        versions.insert().values(
            model=model,
            number=number,
            job=job,
            created_at=moment,
            **vars(new),
            **file.to_columns(),
        )
    )
    fields = {"version": number, "job": job, "request_id": request_id, "created_at": moment}
    record(connection, model, "version_created" if job else "version_imported", **fields)
    return number


class ModelRegistry:
    def __init__(self, database: Database) -> None:
        self._database = database

    def page(self, limit: int, after: str | None = None) -> list[ModelEntry]:
        """Models by name."""
        names = sa.select(versions.c.model).distinct().order_by(versions.c.model).limit(limit)
        if after is not None:
            names = names.where(versions.c.model > after)
        with self._database.transaction() as connection:
            return read_entries(connection, versions.c.model.in_(connection.scalars(names).all()))

    def get(self, name: str) -> ModelEntry:
        with self._database.transaction() as connection:
            return _entry(connection, name)

    def version(self, name: str, ref: VersionRef) -> Version:
        with self._database.transaction() as connection:
            entry = _entry(connection, name)
            number = entry.resolve(ref)
            row = connection.execute(versions.select().where(_is_version(name, number))).first()
        if row is None:
            raise Problem("unknown_version", f"Version {number} of '{name}' has been deleted.")
        return _version_of(row, entry)

    def versions(self, name: str, numbers: Collection[int]) -> list[Version]:
        """Those of the numbers that exist, the newest first."""
        query = versions.select().where(versions.c.model == name, versions.c.number.in_(numbers))
        with self._database.transaction() as connection:
            entry = _entry(connection, name)
            rows = connection.execute(query.order_by(versions.c.number.desc()))
            return [_version_of(row, entry) for row in rows]

    def delete(self, name: str) -> list[str]:
        """Delete a model with its aliases, and return the keys of its files."""
        with self._database.exclusive() as connection:
            job = connection.scalar(sa.select(jobs.c.id).where(jobs.c.model == name, job_is_live))
            if job is not None:
                raise Problem(
                    "in_use", f"Job {job} is training '{name}'. Cancel it or wait for it to end."
                )
            refuse_if_scoring(connection, f"'{name}'", batches.c.model == name)
            entry = _entry(connection, name)
            for alias in entry.aliases:
                _move_alias(connection, entry, alias, Placement())
            for number in entry.files:
                _delete_version(connection, name, number)
        return [file.key for file in entry.files.values()]

    def delete_version(self, name: str, ref: VersionRef) -> str:
        """Delete a version, and return the key of its file."""
        with self._database.exclusive() as connection:
            entry = _entry(connection, name)
            number = entry.resolve(ref)
            if names := _aliases_of(entry, number):
                raise Problem(
                    "in_use",
                    f"Version {number} of '{name}' has an alias: {', '.join(names)}. "
                    "Move or delete that first.",
                )
            is_used = (batches.c.model == name) & (batches.c.version == number)
            refuse_if_scoring(connection, f"version {number} of '{name}'", is_used)
            _delete_version(connection, name, number)
        return entry.files[number].key

    def set_alias(
        self, name: str, alias: str, wanted: Placement, expected: int | None = None
    ) -> Placement:
        """Returns where the alias was."""
        with self._database.exclusive() as connection:
            entry = _entry(connection, name)
            entry.resolve(wanted.version)
            previous = entry.aliases.get(alias)
            if expected is not None and previous != expected:
                place = "is not set" if previous is None else f"is on version {previous}"
                raise Problem(
                    "alias_moved", f"Alias '{alias}' {place}, and you expected version {expected}."
                )
            return _move_alias(connection, entry, alias, wanted)

    def delete_alias(self, name: str, alias: str) -> None:
        with self._database.exclusive() as connection:
            entry = _entry(connection, name)
            if alias not in entry.aliases:
                raise Problem("unknown_alias", f"Model '{name}' has no alias '{alias}'.")
            _move_alias(connection, entry, alias, Placement())


def _move_alias(
    connection: sa.Connection, entry: ModelEntry, alias: str, wanted: Placement
) -> Placement:
    previous = Placement(entry.aliases.get(alias), entry.threshold(alias))
    if wanted == previous:
        return previous
    name, is_deleted = entry.name, wanted.version is None
    connection.execute(aliases.delete().where(aliases.c.model == name, aliases.c.name == alias))
    if not is_deleted:
        connection.execute(aliases.insert().values(model=name, name=alias, **wanted._asdict()))
    record(
        connection,
        name,
        "alias_deleted" if is_deleted else "alias_moved",
        alias=alias,
        previous_version=previous.version,
        previous_threshold=previous.threshold,
        **wanted._asdict(),
    )
    return previous


def _delete_version(connection: sa.Connection, name: str, number: int) -> None:
    connection.execute(versions.delete().where(_is_version(name, number)))
    record(connection, name, "version_deleted", version=number)


def _version_of(row: sa.Row[*tuple[Any, ...]], entry: ModelEntry) -> Version:
    return Version(
        model=row.model,
        number=row.number,
        aliases=_aliases_of(entry, row.number),
        job=row.job,
        file=StoredFile.of(row),
        summary=row.summary,
        created_at=row.created_at,
        metadata=row.metadata or {},
        source=row.source or unrecorded_source(row.job),
    )


def _entry(connection: sa.Connection, name: str) -> ModelEntry:
    entries = read_entries(connection, versions.c.model == name)
    if not entries:
        raise absent_model(connection, name)
    return entries[0]


def _aliases_of(entry: ModelEntry, number: int) -> list[str]:
    return [alias for alias, version in entry.aliases.items() if version == number]


def _is_version(name: str, number: int) -> sa.ColumnElement[bool]:
    return (versions.c.model == name) & (versions.c.number == number)
