"""One table with every kind of column gives one model, however it arrives."""

import json
import random
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cattree
from cattree.limits import Limits
from cattree_service import tables
from cattree_service.client import Client

WORDS = "parcel came late early broken fine box torn thanks never again the was very item"
KINDS = {
    "age": "numeric",
    "note": "text",
    "ordered": "datetime",
    "sent": "datetime",
    "tags": "tags",
    "total": "numeric",
    "user.home.country": "categorical",
    "user.plan": "categorical",
    "wait": "duration",
}


def order(seed):
    pick = random.Random(seed)
    start = datetime(2026, 3, 1, tzinfo=ZoneInfo("Europe/Paris"))
    ordered = start + timedelta(days=pick.randrange(60), hours=pick.randrange(4, 24))
    user = {"plan": pick.choice(["pro", "free"]), "home": {"country": pick.choice(["FR", "NA"])}}
    row = {
        "user": user if seed % 9 else None,
        "tags": pick.sample(["vip", "mobile", "new"], pick.randrange(3)) if seed % 11 else None,
        "note": " ".join(pick.sample(WORDS.split(), 8)),
        "ordered": ordered,
        "sent": ordered.date() + timedelta(pick.randrange(12)),
        "total": f"€{pick.randrange(1, 3)}.{pick.randrange(1000):03},50",
        "wait": timedelta(minutes=pick.randrange(3000)) if seed % 13 else None,
        "age": pick.randrange(18, 80) if seed % 7 else None,
    }
    signs = [
        row["user"] is not None and user["plan"] == "pro",
        "vip" in (row["tags"] or []),
        "broken" in row["note"],
        ordered.hour >= 18,
        row["total"] > "€2",
        (row["wait"] or timedelta()) > timedelta(1),
    ]
    return row | {"y": sum(signs) + 0.5}


def as_text(value):
    return f"PT{value.total_seconds():.0f}S" if isinstance(value, timedelta) else value.isoformat()


ROWS = [order(seed) for seed in range(300)]
JSON_ROWS = json.loads(json.dumps(ROWS, default=as_text))
ARROW = pa.Table.from_pylist(ROWS)


def dataset(path):
    stored = path.with_name(f"{path.name}.stored")
    tables.convert(path, stored, content_type=tables.media_type_of(path.name), max_columns=20)
    return tables.load(stored, Limits())


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orders")
    (folder / "orders.jsonl").write_text("\n".join(map(json.dumps, JSON_ROWS)))
    pq.write_table(ARROW, folder / "arrow.parquet")
    pd.DataFrame(ROWS).to_parquet(folder / "pandas.parquet")
    pl.from_arrow(ARROW).write_parquet(folder / "polars.parquet")
    return sorted(folder.iterdir())


def assert_alike(rows, forms, kinds):
    model = cattree.train(rows, target="y")
    assert {column["name"]: column["type"] for column in model.columns} == kinds
    expected = list(model.predict(rows).predictions)
    assert len(set(expected)) > 8
    for name, form in forms.items():
        assert list(model.predict(form).predictions) == expected, name
        assert list(cattree.train(form, target="y").predict(rows).predictions) == expected, name


def test_every_kind_from_rows_frames_and_files(files):
    forms = {
        "rows": ROWS,
        "pandas": pd.DataFrame(ROWS),
        "polars": pl.DataFrame(ROWS),
        "arrow": ARROW,
    }
    assert_alike(JSON_ROWS, forms | {path.name: dataset(path) for path in files}, KINDS)


def test_flat_kinds_from_a_csv_file_and_a_workbook(tmp_path):
    frame = ARROW.drop_columns("tags").flatten().flatten().to_pandas()
    frame["ordered"] = frame["ordered"].dt.tz_localize(None)  # A workbook has no zones.
    frame.to_csv(tmp_path / "orders.csv", index=False)
    with pd.ExcelWriter(tmp_path / "orders.xlsx") as writer:
        frame.to_excel(writer, index=False)
        for [cell] in writer.book.active.iter_rows(
            2, None, *[frame.columns.get_loc("wait") + 1] * 2
        ):
            cell.number_format = "[h]:mm:ss"
    forms = {path.name: dataset(path) for path in sorted(tmp_path.iterdir())}
    assert_alike(frame, forms, {name: kind for name, kind in KINDS.items() if kind != "tags"})


def test_every_kind_through_the_client(server, files):
    expected = list(cattree.train(JSON_ROWS, target="y").predict(JSON_ROWS).predictions)
    with Client(server.url) as client:
        job = client.train("every-kind", pd.DataFrame(ROWS), target="y")
        assert {column["name"]: column["type"] for column in job["columns"]} == KINDS
        for rows in (JSON_ROWS, ROWS, ARROW, pl.DataFrame(ROWS), list(tables.read_rows(files[0]))):
            assert client.predict("every-kind", rows)["predictions"] == expected
        for position in range(15):
            alone = client.predict("every-kind", JSON_ROWS[position : position + 1])
            assert alone["predictions"] == pytest.approx([expected[position]])
