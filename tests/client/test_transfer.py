import hashlib
import json
import zipfile
from pathlib import Path

import pytest

from cattree import train
from tests.support.churn import churn_rows
from tests.support.command import cattree, error_of, output_of

ROWS = churn_rows(50)
# Written by `cattree export`, from a model of churn_rows(). Every later release must import it.
FORMAT_1 = Path(__file__).with_name("export-format-1.zip")


def store_of(server):
    return {"CATTREE_DATA_DIR": server.data_dir}


def test_a_version_moves_between_running_installations(guarded, server, tmp_path):
    archive = tmp_path / "churn.zip"
    output_of(cattree("export", archive, "--model", "churn", env=store_of(guarded)))
    output_of(cattree("import", archive, "--model", "moved", env=store_of(server)))

    assert server.predict("moved", ROWS) == guarded.predict("churn", ROWS) | {"model": "moved"}
    original = guarded.http.get("/models/churn/versions/1").json()
    moved = server.http.get("/models/moved/versions/1").json()
    differing = {key for key in original if original[key] != moved[key]}
    assert differing == {"model", "job", "created_at"}


def test_a_saved_model_is_served_under_the_name_of_its_file(server, tmp_path):
    model, file = train(ROWS, target="y"), tmp_path / "notebook.joblib"
    model.save(file)
    printed = output_of(cattree("import", file, env=store_of(server)))

    assert "version 1 of notebook" in printed
    assert hashlib.sha256(file.read_bytes()).hexdigest() in printed
    answer = server.predict("notebook", ROWS)
    assert answer["probabilities"] == model.predict(ROWS).probabilities.tolist()
    assert server.http.get("/models/notebook/versions/1").json()["metrics"] == model.metrics


@pytest.mark.parametrize(
    ("name", "cause"), [("rows.csv", "not a cattree model"), ("my model.joblib", "--model")]
)
def test_another_file_is_refused_before_the_store_is_touched(tmp_path, name, cause):
    (tmp_path / name).write_text("plan,age\nfree,30\n")
    store = {"CATTREE_DATA_DIR": tmp_path / "store"}
    assert cause in error_of(cattree("import", tmp_path / name, env=store))
    assert not (tmp_path / "store").exists()


def test_the_first_format_still_imports(server):
    assert "version 1 of format-1" in output_of(cattree("import", FORMAT_1, env=store_of(server)))
    rows = [{"plan": "free", "age": 30}, {"plan": "pro", "age": 30}]
    assert server.predict("format-1", rows)["predictions"] == [True, False]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"sha256": "0" * 64}, "SHA-256"),
        ({"format": 999}, "later release"),
        ({"model": "/"}, "name"),
    ],
)
def test_a_changed_archive_is_refused_before_the_store_is_touched(tmp_path, change, cause):
    with zipfile.ZipFile(FORMAT_1) as good, zipfile.ZipFile(tmp_path / "bad.zip", "w") as bad:
        bad.writestr("manifest.json", json.dumps(json.loads(good.read("manifest.json")) | change))
        bad.writestr("model.joblib", good.read("model.joblib"))
    store = {"CATTREE_DATA_DIR": tmp_path / "store"}
    assert cause in error_of(cattree("import", tmp_path / "bad.zip", env=store))
    assert not (tmp_path / "store").exists()


def test_a_truncated_archive_is_refused(server, tmp_path):
    (tmp_path / "cut.zip").write_bytes(FORMAT_1.read_bytes()[:-100])
    assert "damaged" in error_of(cattree("import", tmp_path / "cut.zip", env=store_of(server)))


def test_a_failed_export_writes_nothing(server, tmp_path):
    arguments = ["export", tmp_path / "out.zip", "--model", "absent"]
    assert "absent" in error_of(cattree(*arguments, env=store_of(server)))
    assert "DATA_DIR" in error_of(cattree(*arguments, env={"CATTREE_DATA_DIR": tmp_path / "typo"}))
    assert list(tmp_path.iterdir()) == []
