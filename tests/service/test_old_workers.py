"""A worker of release 0.1.0 serves every queue that it finds, but cannot score a batch's part."""

import subprocess
import sys

# As that worker does, this polls each queue and wakes none. Its waits are 1,000 times shorter.
POLLING_WORKER = """
import os, random, sys, time
from dbos import DBOS
from cattree_service.jobs import executor, workflows
from cattree_service.jobs.queue import JobQueue
from cattree_service.settings import Settings
from cattree_service.store import Store

random.uniform = lambda low, high: 0.001
store = Store(Settings(data_dir=sys.argv[1], database_url=None, storage_url=None))
store.prepare()
queue = JobQueue(store)
DBOS.workflow(name=workflows.TRAIN)(lambda job: None)
with store.database.transaction() as connection:
    queue.enqueue_part(connection, "part", 0)
    queue.enqueue(connection, "job", False)
executor.launch("old", store.database, queue)
status = lambda task: queue.client.retrieve_workflow(task).get_status().status
deadline = time.monotonic() + 5  # Unhurried, the main queue is polled only after 10 seconds.
while status("job") != "SUCCESS" and time.monotonic() < deadline:
    time.sleep(0.01)
time.sleep(0.5)
print(status("job"), status("part"), flush=True)
os._exit(0)
"""


def test_polling_takes_jobs_and_never_a_part_of_a_batch(tmp_path):
    output = subprocess.check_output([sys.executable, "-c", POLLING_WORKER, tmp_path], text=True)
    assert output.split() == ["SUCCESS", "ENQUEUED"]
