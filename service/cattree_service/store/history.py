"""What has happened to each model's versions and aliases."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from cattree_service import logs
from cattree_service.provenance import EventType
from cattree_service.store.catalog import absent_model
from cattree_service.store.database import Database
from cattree_service.store.tables import events, installation, models, now


@dataclass(frozen=True)
class Event:
    """An alias's event has where it went in `version`, and where it was in `previous_version`."""

    position: int
    type: EventType
    created_at: datetime
    version: int | None
    alias: str | None
    previous_version: int | None
    threshold: float | None
    previous_threshold: float | None
    job: str | None
    request_id: str | None


def record(connection: sa.Connection, model: str, type: EventType, **fields: Any) -> None:
    """Note a change in its own transaction, and have the replicas read the catalog again."""
    fields = {"request_id": logs.request_id.get(), "created_at": now(), **fields}
    connection.execute(events.insert().values(model=model, type=type, **fields))
    connection.execute(installation.update().values(revision=installation.c.revision + 1))


class History:
    def __init__(self, database: Database) -> None:
        self._database = database

    def page(self, name: str, limit: int, before: int | None = None) -> list[Event]:
        """The newest first. A model that has been deleted keeps its events."""
        query = sa.select(*(events.c[field] for field in Event.__dataclass_fields__))
        query = query.where(events.c.model == name).order_by(events.c.position.desc()).limit(limit)
        if before is not None:
            query = query.where(events.c.position < before)
        with self._database.transaction() as connection:
            if connection.scalar(sa.select(models.c.name).where(models.c.name == name)) is None:
                raise absent_model(connection, name)
            return [Event(*row) for row in connection.execute(query)]
