"""What `cattree serve` makes of its settings."""

import os
import re
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import httpx
import pytest

from cattree_service.settings import likely_mistakes, load_settings
from tests.support.command import cattree
from tests.support.server import PATIENCE, Server


def refusal(server):
    done = cattree(*server.command[1:], env=server.env)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"max_wait": "soon"}, "CATTREE_MAX_WAIT"),
        ({"job_memory": "80%"}, "512MiB"),
        ({"max_request_bytes": "1,000,000"}, "CATTREE_MAX_REQUEST_BYTES"),
        ({"database_url": "mysql://user:secret@127.0.0.1/db"}, "CATTREE_DATABASE_URL"),
        ({"storage_url": "bucket"}, "CATTREE_STORAGE_URL"),
        ({"env": {"CATTREE_DATA_DIR": "/dev/null/data"}}, "CATTREE_DATA_DIR"),
    ],
)
def test_a_bad_setting_is_a_sentence(tmp_path, settings, words):
    sentence = refusal(Server(tmp_path / "data", **settings))
    assert sentence.startswith("Error: ") and words in sentence and "secret" not in sentence


def test_a_port_in_use_is_a_sentence(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        server = Server(tmp_path / "data", "serve", "--no-worker", port=taken.getsockname()[1])
        assert "in use" in refusal(server)


def test_a_database_from_a_later_release_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "cattree.db")) as db, db:
        db.execute("CREATE TABLE alembic_version AS SELECT '0999' AS version_num")
    assert "format 0999" in refusal(Server(tmp_path, "serve", "--no-worker"))


def test_settings_take_sizes_and_lists_and_ignore_what_kubernetes_injects(monkeypatch):
    for name, value in {
        "PORT": "tcp://10.0.0.7:8000",
        "SERVICE_HOST": "10.0.0.7",
        "WORKER_PORT": "tcp://10.0.0.8:8001",
        "JOB_MEMORY": "2GiB",
        "API_KEYS": "one, two",
        "ROOT_PATH": "trees/",
        "DATABASE_URL": "",
    }.items():
        monkeypatch.setenv(f"CATTREE_{name}", value)
    settings = load_settings()
    assert (settings.job_memory, settings.api_keys) == (2**31, ["one", "two"])
    assert (settings.root_path, settings.database_url) == ("/trees", None)
    assert list(likely_mistakes(settings)) == []


def test_variables_that_do_nothing_are_pointed_out(tmp_path):
    mistaken = {"api_key": "secret", "max_rows": 3, "env": {"CATTREE_PORT": "9000"}}
    with Server(tmp_path / "data", "serve", "--no-worker", **mistaken) as server:
        assert "secret" not in server.log
        for words in ("is open", "CATTREE_MAX_ROWS is not", "CATTREE_PORT is not"):
            assert words in server.log


def test_on_a_terminal_the_log_is_lines_for_people(tmp_path):
    server = Server(tmp_path / "data", "serve", "--no-worker", root_path="/trees")
    reading, writing = os.openpty()
    process = subprocess.Popen(server.command, env=server.env, stderr=writing)
    os.close(writing)
    with process, os.fdopen(reading, encoding="utf-8") as terminal:
        try:
            assert f" Open {server.url}/trees/ " in next(s for s in terminal if "Open" in s)
            httpx.get(f"{server.url}/a%1B[2J%0Ab", trust_env=False, timeout=PATIENCE)
            line = next(s for s in terminal if "GET" in s)
            assert re.fullmatch(r"[0-9:]{8} GET /a\\x1b\[2J\\nb 404 in [0-9.,]+ ms\n", line)
        finally:
            process.kill()


def test_importing_the_command_line_loads_no_kernels_and_no_server():
    code = "import sys, cattree_service.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"numba", "fastapi", "sqlalchemy", "dbos"} & set(loaded.stdout.split())
