"""Runs the commands under the manual's backup headings, exactly as they are printed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.churn import churn_rows
from tests.support.programs import find_program
from tests.support.server import Server

MANUAL = Path(__file__).parents[2] / "docs" / "deployment.md"
ROWS = churn_rows()


def run_steps(first_line, server, folder, *programs):
    (steps,) = re.findall(rf"```sh\n(# {first_line}.*?)```", MANUAL.read_text(), re.DOTALL)
    path = os.pathsep.join(map(str, [Path(sys.executable).parent, *programs, os.environ["PATH"]]))
    env = {name: value for name, value in server.env.items() if name != "AWS_CA_BUNDLE"}
    subprocess.run(["bash", "-euc", steps], cwd=folder, env=env | {"PATH": path}, check=True)


def fill(server):
    """Returns what `state` must find again."""
    dataset = server.http.post(
        "/datasets", content="plan,y\n" + "a,1\nb,2\n" * 30, headers={"Content-Type": "text/csv"}
    ).json()["id"]
    server.train("kept", ROWS)
    server.train("kept", ROWS, params={"algorithm": "boosting"})
    server.http.put("/models/kept/aliases/production", json={"version": 1}).raise_for_status()
    return dataset, state(server)


def state(server):
    predictions = [server.predict("kept", ROWS, version=version) for version in (None, 1, 2)]
    return predictions, [server.http.get(path).json() for path in ("/models", "/jobs", "/datasets")]


def check_restored(server, dataset, before):
    with server:
        assert state(server) == before
        assert server.train("kept", dataset=dataset)["version"] == 3


def test_a_data_folder_is_backed_up_while_serving_and_restored(tmp_path):
    with Server(tmp_path / "old") as old:
        dataset, before = fill(old)
        run_steps("Back up a data folder", old, tmp_path)
    shutil.rmtree(old.data_dir)

    new = Server(tmp_path / "new")
    run_steps("Restore a data folder", new, tmp_path)
    check_restored(new, dataset, before)


def test_postgresql_and_a_bucket_are_backed_up_while_serving_and_restored(tmp_path, postgres, s3):
    find_program("rclone")

    def installation(name):
        database = postgres.create_database()
        return Server(tmp_path / name, env=s3.create_folder(), database_url=database)

    with installation("old") as old:
        dataset, before = fill(old)
        run_steps("Back up PostgreSQL", old, tmp_path, postgres.programs)

    new = installation("new")
    run_steps("Restore PostgreSQL", new, tmp_path, postgres.programs)
    check_restored(new, dataset, before)
