"""Models, their versions and their aliases."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from cattree_service.problems import Problem
from cattree_service.store.catalog import ModelEntry, VersionRef, read_entries, unknown_model
from cattree_service.store.database import Database
from cattree_service.store.files import StoredFile
from cattree_service.store.in_use import refuse_if_scoring
from cattree_service.store.tables import (
    aliases,
    batches,
    installation,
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


def add_version(
    connection: sa.Connection,
    model: str,
    file: StoredFile,
    summary: dict[str, Any],
    job: str | None = None,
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
    connection.execute(
        versions.insert().values(
            model=model,
            number=number,
            job=job,
            summary=summary,
            created_at=now(),
            **file.to_columns(),
        )
    )
    _tell_replicas(connection)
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
        names = _aliases_of(entry, number)
        return Version(
            name, number, names, row.job, StoredFile.of(row), row.summary, row.created_at
        )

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
            connection.execute(aliases.delete().where(aliases.c.model == name))
            connection.execute(versions.delete().where(versions.c.model == name))
            _tell_replicas(connection)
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
            connection.execute(versions.delete().where(_is_version(name, number)))
            _tell_replicas(connection)
        return entry.files[number].key

    def set_alias(
        self, name: str, alias: str, ref: VersionRef, expected: int | None = None
    ) -> tuple[int, int | None]:
        """Point `alias` at a version. Returns that version and the one that it left."""
        with self._database.exclusive() as connection:
            entry = _entry(connection, name)
            number = entry.resolve(ref)
            previous = entry.aliases.get(alias)
            if expected is not None and previous != expected:
                place = "is not set" if previous is None else f"is on version {previous}"
                raise Problem(
                    "alias_moved", f"Alias '{alias}' {place}, and you expected version {expected}."
                )
            connection.execute(aliases.delete().where(_is_alias(name, alias)))
            connection.execute(aliases.insert().values(model=name, name=alias, version=number))
            _tell_replicas(connection)
        return number, previous

    def delete_alias(self, name: str, alias: str) -> None:
        with self._database.exclusive() as connection:
            if alias not in _entry(connection, name).aliases:
                raise Problem("unknown_alias", f"Model '{name}' has no alias '{alias}'.")
            connection.execute(aliases.delete().where(_is_alias(name, alias)))
            _tell_replicas(connection)


def _entry(connection: sa.Connection, name: str) -> ModelEntry:
    entries = read_entries(connection, versions.c.model == name)
    if not entries:
        raise unknown_model(name)
    return entries[0]


def _aliases_of(entry: ModelEntry, number: int) -> list[str]:
    return [alias for alias, version in entry.aliases.items() if version == number]


def _is_version(name: str, number: int) -> sa.ColumnElement[bool]:
    return (versions.c.model == name) & (versions.c.number == number)


def _is_alias(name: str, alias: str) -> sa.ColumnElement[bool]:
    return (aliases.c.model == name) & (aliases.c.name == alias)


def _tell_replicas(connection: sa.Connection) -> None:
    connection.execute(installation.update().values(revision=installation.c.revision + 1))
