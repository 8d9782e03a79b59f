"""The stored form of a dataset, and what it keeps of a Parquet file."""

import json
import zipfile
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cattree.data.sources.columns import by_row
from cattree.limits import Limits
from cattree_service import tables
from cattree_service.problems import Problem
from cattree_service.tables import parquet
from tests.data.helpers import outcome, read, refusal

FIXTURES = Path(__file__).with_name("fixtures")
PARQUET = tables.media_type_of("rows.parquet")
WINTER, SUMMER = (datetime(2024, month, 1, 9, tzinfo=ZoneInfo("Europe/Paris")) for month in (1, 7))
EVERY_FORM = {
    "number": [1.5, None, 2.0],
    "text": ["a", None, "a"],
    "wait": [timedelta(seconds=90.5), None, timedelta(days=-2)],
    "naive": [datetime(2024, 3, 4, 9, 30), None, datetime(9999, 12, 31)],
    "zoned": [WINTER, None, SUMMER],
    "tags": [["x", None], None, []],
    "user": [{"plan": "pro", "since": SUMMER, "waits": [timedelta(1)]}, None, None],
    "binary": [b"\xff", None, b"ok"],
}


def convert(source, content_type=PARQUET, **limits):
    stored = source.with_name("stored")
    summary = tables.convert(source, stored, content_type=content_type, max_columns=20, **limits)
    return tables.load(stored, Limits()), summary


def spelt(values):
    """Equal moments in different zones are equal in Python, but not as text."""
    return [
        (value, value.utcoffset()) if isinstance(value, datetime) else value for value in values
    ]


def assert_has_every_form(table, repeats):
    assert table.names == list(EVERY_FORM)
    for name, values in EVERY_FORM.items():
        assert spelt(by_row(table.column(name))) == spelt(values) * repeats, name
    assert by_row(table.column("user"))[0]["since"].utcoffset() == timedelta(hours=2)


def test_a_dataset_keeps_every_form_across_its_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_BYTES", 1)
    pq.write_table(pa.concat_tables([pa.table(EVERY_FORM)] * 2), tmp_path / "rows.parquet")
    table, summary = convert(tmp_path / "rows.parquet")
    assert_has_every_form(table, 2)
    types = {column["name"]: column["type"] for column in summary.columns}
    assert (types["user.since"], types["binary"], "user" in types) == ("datetime", None, False)


def test_a_dataset_of_format_2_opens():
    assert_has_every_form(tables.load(FIXTURES / "dataset-format-2.zip", Limits()), 1)


@pytest.mark.parametrize("name", EVERY_FORM)
def test_a_dataset_is_stored_in_the_first_format_that_can_hold_it(tmp_path, name):
    columns = {"number": EVERY_FORM["number"], name: EVERY_FORM[name]}
    pq.write_table(pa.table(columns), tmp_path / "rows.parquet")
    table, _ = convert(tmp_path / "rows.parquet")
    assert spelt(by_row(table.column(name))) == spelt(EVERY_FORM[name])
    with zipfile.ZipFile(tmp_path / "stored") as archive:
        manifest = json.loads(archive.read("manifest.json"))
    assert manifest["format"] == (1 if name in ("number", "text") else 2)


def test_a_dataset_of_format_1_opens():
    table = tables.load(FIXTURES / "dataset-format-1.zip", Limits())
    rows = [{"c": ("007", None, True)[n % 3], "n": n / 2, "y": n % 2} for n in range(501)]
    rows[-1]["late"] = "x"
    assert outcome(read(table)) == outcome(read(rows))


@pytest.mark.parametrize(("used", "ignored"), [("user", "tags"), ("tags", "user")])
def test_what_format_1_did_not_keep_is_refused_only_if_it_is_used(used, ignored):
    table = tables.load(FIXTURES / "dataset-format-1-nested.zip", Limits())
    detail = refusal(read, table, ignore=[ignored]).detail
    assert f'"{used}"' in detail
    assert "Upload the file again" in detail
    assert read(table, ignore=[used, ignored]).examples.codes.matrix().tolist() == [[0, 1, 2, 3]]


def test_a_damaged_or_later_dataset_is_refused(tmp_path):
    (source := tmp_path / "rows.csv").write_text("zip,y\n00731,a\n10001,b\n")
    convert(source, "text/csv")
    stored = tmp_path / "stored"
    stored.write_bytes(stored.read_bytes().replace(b"00731", b"00732"))
    assert "damaged" in refusal(read, tables.load(stored, Limits())).detail
    stored.write_bytes(stored.read_bytes()[:-30])
    assert "damaged" in refusal(tables.load, stored, Limits()).detail
    with zipfile.ZipFile(stored, "w") as archive:
        archive.writestr("manifest.json", '{"format": 3}')
    with pytest.raises(Problem, match="format 3, from a later release"):
        tables.load(stored, Limits())


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_duration_is_in_seconds_whatever_its_unit(tmp_path, unit):
    frame = pd.DataFrame({"c": pd.to_timedelta([90, 7200], "s").as_unit(unit), "y": ["a", "b"]})
    frame.to_parquet(tmp_path / "rows.parquet")
    training = read(convert(tmp_path / "rows.parquet")[0])
    assert training.examples.codes[0].tolist() == [90, 7200]
    assert outcome(training) == outcome(read(frame))


@pytest.mark.parametrize("frequency", ["Y", "Q", "Q-MAR", "M", "W", "W-WED", "D", "h", "min", "s"])
def test_periods_are_spelt_as_pandas_prints_them(tmp_path, frequency):
    periods = pd.PeriodIndex(["1969-11-30 04:05:06", None, "2024-03-14 09:30"], freq=frequency)
    pd.DataFrame({"c": periods}).to_parquet(tmp_path / "rows.parquet")
    expected = [str(periods[0]), None, str(periods[2])]
    assert by_row(convert(tmp_path / "rows.parquet")[0].column("c")) == expected


def test_an_infinite_timestamp_is_the_last_or_first_of_the_calendar(tmp_path):
    ends = pa.array([2**63 - 1, None, 1 - 2**63], pa.timestamp("us"))
    pq.write_table(pa.table({"c": ends}), tmp_path / "rows.parquet")
    column = convert(tmp_path / "rows.parquet")[0].column("c")
    assert by_row(column) == [datetime.max, None, datetime.min]


def test_a_map_is_an_object(tmp_path):
    maps = pa.array([[("a", 1)], None, [("b", 2), ("a", 3)]], pa.map_(pa.string(), pa.int8()))
    pq.write_table(pa.table({"m": maps, "y": [0, 1, 0]}), tmp_path / "rows.parquet")
    flat = {"m.a": [1, None, 3], "m.b": [None, None, 2], "y": [0, 1, 0]}
    assert outcome(read(convert(tmp_path / "rows.parquet")[0])) == outcome(read(flat))


def test_a_parquet_file_is_sized_with_what_its_lists_hold(tmp_path):
    pq.write_table(pa.table({"c": [[0] * 500] * 2}), tmp_path / "rows.parquet")
    assert "1,000 values" in refusal(convert, tmp_path / "rows.parquet", max_cells=999).detail
    assert convert(tmp_path / "rows.parquet", max_cells=1000)[1].rows == 2


def test_an_object_that_cannot_be_flattened_is_stored_and_can_be_ignored(tmp_path):
    deep = '{"k":' * 100 + "1" + "}" * 100
    (source := tmp_path / "rows").write_text(f'{{"c": {deep}, "n": 1, "y": 0}}\n' * 2)
    table, summary = convert(source, "application/x-ndjson")
    assert summary.columns[0] == {"name": "c", "type": None}
    assert refusal(read, table).code == "limit_exceeded"
    assert read(table, ignore=["c"]).examples.codes.matrix().tolist() == [[1, 1]]


def test_a_parquet_interval_is_a_duration_at_any_depth():
    """DuckDB wrote the file, as pyarrow cannot write this type."""
    first, second = tables.read_rows(FIXTURES / "intervals.parquet")
    assert first == {
        "wait": timedelta(days=32, seconds=1.5),
        "call": {"code": b"twelve bytes", "wait": timedelta(seconds=90)},
        "waits": [timedelta(days=1), None],
        "by_step": {"a": timedelta(hours=1)},
    }
    assert second == dict.fromkeys(first)
