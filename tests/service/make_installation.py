"""Pack a data folder as this release writes it, for later releases to open in their tests.

`python -m tests.make_fixtures` runs this.
"""

import json
import sqlite3
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from cattree_service.store.migrations import REVISIONS
from tests.service.helpers import churn_rows, start_job, upload
from tests.support.command import cattree, output_of
from tests.support.server import PATIENCE, Server

INSTALLATIONS = Path(__file__).with_name("installations")
PROBE = [{"plan": "free", "age": 50}, {"plan": "pro", "age": 21}, {"plan": "new"}]
METADATA = {"commit": "9f2c1e7"}


def fill(folder):
    with Server(folder, batch_retention=10**10) as server:
        dataset = upload(server, json.dumps(churn_rows()), "application/json").json()
        finished = server.train("churn", churn_rows(), metadata=METADATA)
        server.http.put("/models/churn/aliases/production", json={"version": 1, "threshold": 0.3})
        prediction = server.predict("churn", PROBE)
        batch = {"model": "churn", "dataset": dataset["id"], "keep": ["plan"], "reasons": 1}
        scored = server.http.post("/batches", params={"wait": PATIENCE}, json=batch).json()["id"]
        result = server.http.get(f"/batches/{scored}/result").raise_for_status().text
        server.stop()
    with Server(folder, "serve", "--no-worker", batch_retention=10**10) as server:
        paths = [f"/datasets/{dataset['id']}", f"/jobs/{finished['id']}", f"/batches/{scored}"]
        paths += [f"/models/churn{end}" for end in ("", "/versions/production", "/history")]
        answers = {path: server.http.get(path).raise_for_status().json() for path in paths}
        queued = [
            start_job(server, "churn", group="age", metadata=METADATA),
            start_job(server, "churn", dataset=dataset["id"]),
        ]
        waiting = server.http.post("/batches", json=batch).raise_for_status().json()["id"]
        server.stop()
    store = {"CATTREE_DATA_DIR": folder}
    output_of(cattree("export", folder / "export.zip", "--model", "churn", env=store))
    with closing(sqlite3.connect(folder / "cattree.db")) as db:
        db.execute("VACUUM")
    expected = {"answers": answers, "rows": PROBE, "prediction": prediction, "queued": queued}
    expected |= {"batches": [scored, waiting], "result": result}
    (folder / "expected.json").write_text(json.dumps(expected, indent=2))


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        fill(data := Path(scratch, "data"))
        with tarfile.open(INSTALLATIONS / f"{REVISIONS[-1]}.tar.gz", "w:gz") as archive:
            for name in ("cattree.db", "files", "export.zip", "expected.json"):
                archive.add(data / name, name, filter=anonymous)
