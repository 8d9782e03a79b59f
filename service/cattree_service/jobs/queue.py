"""The durable queue: DBOS, in the registry's database. A workflow's id is its job's id."""

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions
from dbos import error as dbos_error

from cattree_service.store.database import Database, unavailable

# Queued jobs carry these names, so a release that changes one strands them.
APPLICATION = "cattree"
APPLICATION_VERSION = "1"
QUEUE = "training"
WORKFLOW = "train"


class JobQueue:
    def __init__(self, database: Database) -> None:
        """Create DBOS's tables if they are not there yet."""
        try:
            DBOS.migrate(database.url.render_as_string(hide_password=False))
        except (sa.exc.OperationalError, dbos_error.DBOSInitializationError) as error:
            raise unavailable() from error
        self.client = DBOSClient(
            system_database_engine=database.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            retry_connection_errors=False,
            lazy=True,
        )

    def enqueue(self, connection: sa.Connection, job_id: str) -> None:
        options: EnqueueOptions = {
            "queue_name": QUEUE,
            "workflow_name": WORKFLOW,
            "workflow_id": job_id,
            "app_version": APPLICATION_VERSION,
        }
        self.client.enqueue_in_transaction(connection, options, job_id)
