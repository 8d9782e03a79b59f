"""What a live batch keeps from being deleted."""

import sqlalchemy as sa

from cattree_service.problems import Problem
from cattree_service.store.tables import batch_is_live, batches


def refuse_if_scoring(connection: sa.Connection, needed: str, uses: sa.ColumnElement[bool]) -> None:
    if batch := connection.scalar(sa.select(batches.c.id).where(uses, batch_is_live)):
        raise Problem("in_use", f"Batch {batch} needs {needed}. Cancel it or wait for it to end.")
