"""Pack a data folder as this release writes it, for later releases to open in their tests.

python -m tests.service.make_installation tests/service/installations/0001.tar.gz
"""

import json
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from tests.service.helpers import churn_rows, start_job, upload
from tests.support.server import Server

PROBE = [{"plan": "free", "age": 50}, {"plan": "pro", "age": 21}, {"plan": "new"}]


def fill(folder):
    with Server(folder) as server:
        dataset = upload(server, json.dumps(churn_rows()), "application/json").json()
        finished = server.train("churn", churn_rows())
        server.http.put("/models/churn/aliases/production", json={"version": 1})
        version = server.http.get("/models/churn/versions/1").json()
        prediction = server.predict("churn", PROBE)
        server.stop()
    with Server(folder, "serve", "--no-worker") as server:
        queued = [start_job(server, "churn"), start_job(server, "churn", dataset=dataset["id"])]
        server.stop()
    with closing(sqlite3.connect(folder / "cattree.db")) as db:
        db.execute("VACUUM")
    answers = {
        f"/datasets/{dataset['id']}": dataset,
        f"/jobs/{finished['id']}": finished,
        "/models/churn/versions/production": version,
    }
    expected = {"answers": answers, "rows": PROBE, "prediction": prediction, "queued": queued}
    (folder / "expected.json").write_text(json.dumps(expected, indent=2))


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(sys.argv[1], "w:gz") as archive:
        data = Path(scratch, "data")
        fill(data)
        for name in ("cattree.db", "files", "expected.json"):
            archive.add(data / name, name, filter=anonymous)
