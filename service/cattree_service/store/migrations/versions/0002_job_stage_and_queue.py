"""A job's stage, and whether it may run beside a longer one.

Both may be null, as a replica of release 0.1.0 that is still running writes neither.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("stage", sa.String))
    op.add_column("jobs", sa.Column("on_side_queue", sa.Boolean))
