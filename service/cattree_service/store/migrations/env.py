"""Run by Alembic, inside the transaction that `migrate` has opened and locked."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
