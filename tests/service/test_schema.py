"""The OpenAPI file against the code, and against the live server."""

import json
import subprocess
import sys
from pathlib import Path
from typing import get_args

from cattree.errors import WarningCode
from cattree_service.app import create_api
from cattree_service.http.statuses import STATUSES
from tests.service.helpers import churn_rows, upload
from tests.support.server import Server, wait_until

OPENAPI_FILE = Path(__file__).parents[2] / "openapi/openapi.json"
DOCUMENT = json.loads(OPENAPI_FILE.read_text())


def test_the_file_has_not_drifted_from_the_code():
    assert create_api().openapi() == DOCUMENT, (
        "Run: python -m cattree_service.app > openapi/openapi.json"
    )


def test_every_code_is_listed_in_the_file_and_every_problem_in_the_manual():
    schemas = DOCUMENT["components"]["schemas"]
    assert set(schemas["Problem"]["properties"]["code"]["enum"]) == set(STATUSES)
    assert set(schemas["Notice"]["properties"]["code"]["enum"]) == set(get_args(WarningCode))
    manual = (OPENAPI_FILE.parents[1] / "docs/api.md").read_text()
    assert [code for code in STATUSES if f"`{code}`" not in manual] == []


def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_file(tmp_path):
    settings = {"max_wait": 0.5, "max_waiting_jobs": 10_000, "access_log": False}
    with Server(tmp_path / "data", **settings) as server:
        # The examples name this model, so they reach real answers.
        for _ in range(2):
            job = server.http.post(
                "/train", json={"model": "churn", "target": "y", "rows": churn_rows()}
            ).json()
        wait_until(lambda: server.http.get(f"/jobs/{job['id']}").status_code == 200)
        upload(server)
        run = subprocess.run(
            [
                *(Path(sys.executable).with_name("schemathesis"), "run", OPENAPI_FILE),
                *("--url", server.url, "--seed", "1", "--max-examples", "15"),
                *("--checks", "all", "--exclude-checks", "positive_data_acceptance"),
                *("--request-timeout", "120", "--generation-database", "none"),
                *("--suppress-health-check", "all", "--no-color"),
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert run.returncode == 0, run.stdout + run.stderr
