"""Models are reproducible, and their files are plain, stable and checked."""

import io
import random
import subprocess
import sys
import zlib

import joblib
import numpy as np
import pytest

import cattree
from tests.engine.helpers import (
    ALGORITHMS,
    MODES,
    answers,
    file_of,
    fit,
    make_table,
    records,
    split_table,
)
from tests.engine.make_stored_models import FOLDER

ENCODING = {"columns": ["c2"], "combinations": [["c0", "c1"], ["c0", "x0"]]}
TABLE, NEW = split_table(make_table(0, 900, 3, levels=(3, 8, 70), missing=0.1), 600)
every_task = pytest.mark.parametrize("n_classes", [0, 2, 3])


@pytest.fixture(scope="module", params=ALGORITHMS)
def model(request):
    return fit(TABLE, {**ALGORITHMS[request.param], "encoding": ENCODING})


def load(content):
    return cattree.load(io.BytesIO(content))


def plain_of(model):
    return joblib.load(io.BytesIO(file_of(model)))


def load_plain(plain):
    joblib.dump(plain, stream := io.BytesIO())
    return load(stream.getvalue())


@every_task
@pytest.mark.parametrize("params", [{}, {"algorithm": "boosting", "learning_rate": 0.3}])
@pytest.mark.parametrize("n_rows", [300, 9000])
def test_threads_and_the_order_of_keys_change_no_byte(monkeypatch, n_classes, params, n_rows):
    monkeypatch.setattr("cattree.runtime.threads.available_threads", lambda: 8)
    rows = records(make_table(1, n_rows, n_classes, levels=(3, 8, 300), missing=0.02))
    draw = random.Random(0)
    shuffled = [dict(draw.sample(list(row.items()), len(row))) for row in rows]
    first, second = (
        cattree.train(own, target="y", weight="w", params={**params, "threads": threads})
        for own, threads in ((rows, 1), (shuffled, 7))
    )
    assert file_of(first) == file_of(second)


def test_another_process_writes_the_same_bytes_and_imports_no_service(tmp_path):
    script = """
import sys, cattree
from tests.engine.helpers import ALGORITHMS, fit, make_table
for name, params in ALGORITHMS.items():
    fit(make_table(0, 500, 2, (3, 8, 70)), params).save(f"{sys.argv[1]}/{name}")
assert not {"cattree_service", "fastapi", "sqlalchemy", "dbos", "pyarrow"} & sys.modules.keys()
"""
    root = __file__.removesuffix("tests/engine/test_model_files.py")
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, cwd=root)
    for name, params in ALGORITHMS.items():
        here = fit(make_table(0, 500, 2, (3, 8, 70)), params)
        assert (tmp_path / name).read_bytes() == file_of(here)


def test_a_loaded_model_is_the_same(model, tmp_path):
    model.save(tmp_path / "model.joblib")
    assert [path.name for path in tmp_path.iterdir()] == ["model.joblib"]
    loaded = cattree.load(str(tmp_path / "model.joblib"))
    for mode in MODES:
        before, after = (answers(own, NEW, counter_mode=mode) for own in (model, loaded))
        assert (before == after).all()
    for name in ("task", "columns", "classes", "params", "metrics", "importances"):
        assert getattr(loaded, name) == getattr(model, name)
    assert loaded.tree() == model.tree()


def test_a_file_holds_only_plain_containers_and_arrays(model):
    pending = [plain := plain_of(model)]
    assert plain["format"] == 2
    while pending:
        item = pending.pop()
        if type(item) is np.ndarray:
            assert item.dtype.kind in "biuf"
        elif type(item) in (dict, list, tuple):
            pending += [*item, *item.values()] if type(item) is dict else item
        else:
            assert type(item) in (type(None), bool, int, float, str)


def test_a_truncated_or_foreign_file_is_refused(model):
    content = file_of(model)
    cut = [content[:size] for size in (0, 1, 100, len(content) // 2, len(content) - 20)]
    for damaged in [*cut, b"plan,y\nfree,true\n", zlib.compress(b"text")]:
        with pytest.raises(cattree.ModelFileError):
            load(damaged)
    for foreign in ([1, 2], {"weights": 3}, {"format": 1}, np.zeros(3)):
        with pytest.raises(cattree.ModelFileError):
            load_plain(foreign)


def test_a_flipped_bit_never_changes_an_answer(model):
    content, draw, expected = file_of(model), random.Random(0), answers(model, NEW)
    n_refused = 0
    for _ in range(150):
        damaged = bytearray(content)
        damaged[draw.randrange(len(content))] ^= 1 << draw.randrange(8)
        try:
            assert (answers(load(damaged), NEW) == expected).all()
        except cattree.ModelFileError:
            n_refused += 1
    assert n_refused > 100


def test_a_later_format_asks_for_an_upgrade(model):
    with pytest.raises(cattree.ModelFileError, match=r"format 99.*Upgrade"):
        load_plain({**plain_of(model), "format": 99})


def test_a_kind_or_constant_that_this_release_does_not_know_is_refused():
    def changed(plain, path, value):
        if not path:
            return value
        plain = plain.copy()
        plain[path[0]] = changed(plain[path[0]], path[1:], value)
        return plain

    every_kind = joblib.load(FOLDER / "format-2-every-kind.joblib")
    encoded = joblib.load(FOLDER / "format-1-boosted-regression.joblib")
    schema = every_kind["schema"]
    changes = [
        *((encoded, ["link"], link) for link in (7, -1, 1, 2, "log")),
        (encoded, ["params", "algorithm"], "forest"),
        (encoded, ["encoders", "mode"], "LaterTest"),
        (encoded, ["encoders", "statistics", 0, "type"], "Median"),
        (every_kind, ["boosted"], False),
        (every_kind, ["target", "column", "type"], "tags"),
        *(
            (every_kind, ["schema", part, at, field], "later")
            for part in ("columns", "derived")
            for at, stored in enumerate(schema[part])
            for field in stored.keys() & {"type", "class", "part", "of", "source_type", "decimal"}
        ),
        (every_kind, ["schema", "columns", 0], schema["columns"][0] | {"later_rule": True}),
    ]
    assert {path[-1] for _, path, _ in changes} >= {"class", "part", "source_type", "decimal"}
    for plain, path, value in changes:
        load_plain(plain)
        with pytest.raises(cattree.ModelFileError, match="later release"):
            load_plain(changed(plain, path, value))


def test_a_file_that_lacks_a_part_is_refused(model):
    plain = plain_of(model)
    for name in plain:
        with pytest.raises(cattree.ModelFileError):
            load_plain({key: value for key, value in plain.items() if key != name})


@pytest.mark.parametrize("field", ["kind", "feature", "first_child", "n_children", "missing"])
@pytest.mark.parametrize("value", [-7, 10**6])
def test_an_index_out_of_range_is_refused(model, field, value):
    plain = plain_of(model)
    nodes = plain["forest"]["nodes"]
    nodes[field] = nodes[field].astype(np.int32)
    nodes[field][0] = value
    with pytest.raises(cattree.ModelFileError, match="damaged"):
        load_plain(plain)


def test_a_failed_save_leaves_the_old_file(model, tmp_path, monkeypatch):
    def fill_the_disk(plain, stream, **options):
        stream.write(b"half")
        raise OSError("No space left on device")

    model.save(path := tmp_path / "model.joblib")
    before = path.read_bytes()
    monkeypatch.setattr(joblib, "dump", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert [found.read_bytes() for found in tmp_path.iterdir()] == [before]
