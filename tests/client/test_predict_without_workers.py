"""`cattree predict` of a long file, where the service answers /predict but runs no batch."""

from typer.testing import CliRunner

from cattree_service.cli import app, file_prediction
from tests.service.helpers import churn_rows, upload
from tests.support.server import Server


def test_a_long_file_goes_to_predict_if_no_batch_can_run(tmp_path, monkeypatch):
    monkeypatch.setattr(file_prediction, "_SECONDS_TO_FIND_A_WORKER", 0)
    monkeypatch.setattr("cattree_service.client.transport._LONGEST_PAUSE", 0)
    (file := tmp_path / "rows.csv").write_text("plan,age\n" + "pro,30\n" * 10_001)
    with Server(tmp_path / "data") as server:
        server.train("m", churn_rows())
    with Server(tmp_path / "data", "serve", "--no-worker", max_waiting_jobs=1) as api:

        def lines_written():
            done = CliRunner().invoke(app, ["predict", str(file), "--model", "m", "--url", api.url])
            assert done.exit_code == 0, done.exception
            return len(done.stdout.splitlines())

        assert lines_written() == 10_002
        assert [api.http.get(path).json()["items"] for path in ("/batches", "/datasets")] == [
            [],
            [],
        ]

        waiting = {"model": "m", "dataset": upload(api, "plan\npro\n").json()["id"]}
        statuses = [api.http.post("/batches", json=waiting).status_code for _ in range(2)]
        assert statuses == [202, 429]
        assert lines_written() == 10_002
