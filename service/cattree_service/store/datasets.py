"""Uploaded tables."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from cattree_service.problems import Problem
from cattree_service.store.database import Database
from cattree_service.store.files import StoredFile
from cattree_service.store.in_use import refuse_if_scoring
from cattree_service.store.tables import batches, datasets, job_is_live, jobs, now


@dataclass(frozen=True)
class Dataset:
    position: int
    id: str
    file: StoredFile
    rows: int
    columns: list[dict[str, Any]]
    created_at: datetime


def read_dataset(connection: sa.Connection, dataset_id: str) -> Dataset:
    row = connection.execute(datasets.select().where(datasets.c.id == dataset_id)).first()
    if row is None:
        raise Problem(
            "unknown_dataset", f"There is no dataset '{dataset_id}'. GET /datasets lists them."
        )
    return _dataset_of(row)


class DatasetRegistry:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self, dataset_id: str, file: StoredFile, rows: int, columns: list[dict[str, Any]]
    ) -> Dataset:
        with self._database.transaction() as connection:
            connection.execute(
                datasets.insert().values(
                    id=dataset_id,
                    n_rows=rows,
                    column_types=columns,
                    created_at=now(),
                    **file.to_columns(),
                )
            )
            return read_dataset(connection, dataset_id)

    def get(self, dataset_id: str) -> Dataset:
        with self._database.transaction() as connection:
            return read_dataset(connection, dataset_id)

    def page(self, limit: int, before: int | None = None) -> list[Dataset]:
        """The newest first."""
        query = datasets.select().order_by(datasets.c.position.desc()).limit(limit)
        if before is not None:
            query = query.where(datasets.c.position < before)
        with self._database.transaction() as connection:
            return [_dataset_of(row) for row in connection.execute(query)]

    def delete(self, dataset_id: str) -> str:
        """Delete a dataset, and return the key of its file."""
        uses_it = (jobs.c.dataset == dataset_id) | (jobs.c.validation_dataset == dataset_id)
        with self._database.exclusive() as connection:
            dataset = read_dataset(connection, dataset_id)
            if job := connection.scalar(sa.select(jobs.c.id).where(uses_it, job_is_live)):
                raise Problem(
                    "in_use", f"Job {job} needs this dataset. Cancel it or wait for it to end."
                )
            refuse_if_scoring(connection, "this dataset", batches.c.dataset == dataset_id)
            connection.execute(datasets.delete().where(datasets.c.id == dataset_id))
        return dataset.file.key


def _dataset_of(row: sa.Row[*tuple[Any, ...]]) -> Dataset:
    return Dataset(
        row.position, row.id, StoredFile.of(row), row.n_rows, row.column_types, row.created_at
    )
