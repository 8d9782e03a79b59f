"""Starting DBOS in a worker, where it takes workflows from the queues and runs them."""

from contextlib import suppress

from dbos import DBOS, DBOSPortableJSONSerializer, _dbos

from cattree_service.jobs.queue import APPLICATION, APPLICATION_VERSION, QUEUES, JobQueue
from cattree_service.store.database import Database

_UNUSED_POLL_INTERVAL = 3600.0


def launch(worker_id: str, database: Database, queue: JobQueue) -> None:
    for name, poll_interval in QUEUES.items():
        queue.client.register_queue(
            name,
            worker_concurrency=1,
            polling_interval_sec=poll_interval,
            on_conflict="always_update",
        )
    executor = DBOS(
        config={
            "name": APPLICATION,
            "application_version": APPLICATION_VERSION,
            "executor_id": worker_id,
            "system_database_url": database.url.render_as_string(),
            "system_database_engine": database.create_engine(),
            "serializer": DBOSPortableJSONSerializer(),
            "run_migrations": False,
            # Jobs send no messages, and LISTEN does not pass through a transaction pooler.
            "use_listen_notify": False,
            "notification_listener_polling_interval_sec": _UNUSED_POLL_INTERVAL,
            "log_level": "ERROR",
        }
    )
    _stop_unused_polling(executor)
    DBOS.launch()


def wake_queues() -> None:
    for name in QUEUES:
        DBOS.wake_queue(name)


def _stop_unused_polling(executor: DBOS) -> None:
    """DBOS looks every second for delays, timeouts, schedules and internal workflows.

    cattree has none, and the looking takes 0.7% of a core and holds a transaction open. No option
    turns it off, so this sets private names. If they change, only the saving is lost.
    """
    for thread in ("background_jobs_thread", "dynamic_scheduler_loop"):
        setattr(_dbos, thread, lambda *arguments: None)
    with suppress(AttributeError):
        executor._registry.get_internal_queue()._polling_interval_sec = _UNUSED_POLL_INTERVAL
