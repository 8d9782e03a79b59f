"""Alembic migrations. A revision's id is the number that starts its file's name."""

from pathlib import Path

import sqlalchemy as sa

from cattree_service.problems import SetupError
from cattree_service.store.database import Database

_FOLDER = Path(__file__).parent
_REVISIONS = sorted(path.name.split("_")[0] for path in _FOLDER.glob("versions/[0-9]*.py"))
_ADVISORY_LOCK = int.from_bytes(b"cattree")


def migrate(database: Database) -> None:
    """Bring the schema up to date. Any number of processes may do so at once."""
    with database.transaction() as connection:
        revision = _revision_of(connection)
    if revision == _REVISIONS[-1]:
        return
    if revision is not None and revision not in _REVISIONS:
        raise SetupError(
            f"The database has format {revision}, and this release reads up to "
            f"{_REVISIONS[-1]}. Upgrade cattree."
        )

    # Alembic is slow to import, and most starts do not need it.
    from alembic import command
    from alembic.config import Config

    with database.transaction() as connection:
        if database.is_sqlite:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", f"{__name__}:.")
        command.upgrade(config, "head")


def _revision_of(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    return revision
