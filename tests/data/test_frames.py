import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cattree
from cattree.data.sources.columns import by_row
from cattree.data.sources.table import as_table
from cattree.limits import Limits
from cattree_service import tables
from tests.data.helpers import outcome, read, refusal

LABELS = ["a", "b", "a", "b"]
MOMENTS = [datetime(2024, 3, 14, 1, 2, 3, 4000, UTC), None, *[datetime(1960, 1, 1, tzinfo=UTC)] * 2]
ISO_MOMENTS = ["2024-03-14T01:02:03.004000", None, "1960-01-01", "1960-01-01"]
TEXTS = ["é", None, "a\0b", "a\0c"]
BIG = [2**53 + 1, None, 2**53, -(2**62)]

# Plain values, and the same column with an Arrow type.
COLUMNS = [
    *[(TEXTS, pa.array(TEXTS, t)) for t in (pa.string(), pa.large_string(), pa.string_view())],
    (TEXTS, pa.array(TEXTS).dictionary_encode()),
    (TEXTS, pa.chunked_array([TEXTS[:2], TEXTS[2:]])),
    (
        TEXTS,
        pa.chunked_array([pa.array(part).dictionary_encode() for part in (TEXTS[:2], TEXTS[2:])]),
    ),
    (["b", None, "b", "c"], pa.DictionaryArray.from_arrays([1, None, 1, 2], ["unused", "b", "c"])),
    ([3, None, 1, 3], pa.array([3, None, 1, 3]).dictionary_encode()),
    ([1, None, 200, 1], pa.array([1, None, 200, 1], pa.uint8())),
    (BIG, pa.array(BIG)),
    ([2**64 - 1, 0, 1, 1], pa.array([2**64 - 1, 0, 1, 1], pa.uint64())),
    ([0.1, None, 1e20, -2.5], pa.array([0.1, None, 1e20, -2.5], pa.float32())),
    ([0.1, None, None, 0], pa.array([0.1, None, float("nan"), -0.0])),
    ([True, None, False, True], pa.array([True, None, False, True])),
    ([1.1, None, 2, 2], pa.array([Decimal("1.10"), None, Decimal(2), Decimal(2)])),
    (["2024-03-14", None] * 2, pa.array([date(2024, 3, 14), None] * 2)),
    (["09:30:00", None] * 2, pa.array([time(9, 30), None] * 2)),
    (ISO_MOMENTS, pa.array(MOMENTS, pa.timestamp("ms"))),
    (ISO_MOMENTS, pa.array(MOMENTS, pa.timestamp("ns"))),
    *[
        ([each and each.astimezone(ZoneInfo(zone)) for each in MOMENTS], pa.array(MOMENTS, kind))
        for unit, zone in (("us", "Asia/Tokyo"), ("ns", "America/New_York"))
        for kind in [pa.timestamp(unit, zone)]
    ],
    ([None] * 4, pa.nulls(4)),
    ([None] * 4, pa.array([None] * 4, pa.string())),
]
NULLABLE = {
    pa.int64(): pd.Int64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
    pa.float32(): pd.Float32Dtype(),
}


def through_parquet(table, folder):
    pq.write_table(table, folder / "table[1].parquet")
    kind = tables.media_type_of("table.parquet")
    tables.convert(folder / "table[1].parquet", folder / "stored", content_type=kind, max_columns=9)
    return tables.load(folder / "stored", Limits())


@pytest.mark.parametrize("types", [{}, {"c": "categorical"}], ids=["inferred", "categorical"])
@pytest.mark.parametrize(("values", "array"), COLUMNS, ids=[str(a.type) for _, a in COLUMNS])
def test_every_dtype_reads_as_its_plain_values(values, array, types, tmp_path):
    expected = read({"c": values, "y": LABELS}, types=types)
    arrow = pa.table({"c": array, "y": LABELS})
    pandas = arrow.to_pandas(types_mapper=NULLABLE.get)
    forms = {
        "arrow": arrow,
        "batch": arrow.combine_chunks().to_batches()[0],
        "polars": pl.from_arrow(arrow),
        "pandas": pandas,
        "pandas on arrow": arrow.to_pandas(types_mapper=pd.ArrowDtype),
        "pandas objects": pd.DataFrame(
            {"c": pd.Series(array.to_pylist(), dtype=object), "y": LABELS}
        )
        if array.type != pa.float32()
        else pandas,
        "dict of series": {"c": pandas["c"], "y": pl.Series(LABELS)},
        "parquet": through_parquet(arrow, tmp_path),
    }
    for name, form in forms.items():
        assert outcome(read(form, types=types)) == outcome(expected), name
        codes, notices = expected.schema.read(form)
        np.testing.assert_array_equal(codes, expected.examples.codes.matrix(), err_msg=name)
        assert notices == [], name


@pytest.mark.parametrize(
    ("values", "column"),
    [
        (TEXTS, pd.Series(TEXTS, dtype="string[python]")),
        (["x", None, None, None], pd.Series(["x", pd.NA, pd.NaT, np.nan], dtype=object)),
        (ISO_MOMENTS, pd.Series(MOMENTS).astype(object)),
        (ISO_MOMENTS, pd.Series(MOMENTS).astype("category")),
        (["(0, 1]", "(1, 2]", None, "(0, 1]"], pd.cut([1, 2, 3, 1], [0, 1, 2])),
        (["2024-03", None] * 2, pd.Series(["2024-03", None] * 2, dtype="period[M]")),
        ([0, 0, 1.5, None], pd.Series([0, 0, 1.5, None], dtype="Sparse[float]")),
        (["PT90S", None] * 2, pd.Series([timedelta(seconds=90), None] * 2)),
        (["PT90S", None] * 2, pl.Series([timedelta(seconds=90), None] * 2)),
        (["x", None, "x", "z"], pl.Series(["x", None, "x", "z"], dtype=pl.Enum(["z", "u", "x"]))),
        ([2**100, 1, None, 1], pl.Series([2**100, 1, None, 1], dtype=pl.Int128)),
        ([1, None, 3, 4], np.ma.masked_equal([1, 2, 3, 4], 2)),
        (["x", "z"] * 2, np.array(["x", "z"] * 2)),
        ([True] * 4, np.ones(4, bool)),
        ([0.1, 2] * 2, np.array([0.1, 2] * 2, np.float16)),
        ([0, 1, 2, 3], range(4)),
    ],
)
def test_columns_particular_to_one_library(values, column):
    assert outcome(read({"c": column, "y": LABELS})) == outcome(read({"c": values, "y": LABELS}))


@pytest.mark.parametrize("zone", ["US/Eastern", "Australia/Lord_Howe", "Asia/Kathmandu"])
def test_a_zoned_time_keeps_its_local_clock(zone, tmp_path):
    moments = [
        (start + timedelta(minutes=minutes)).astimezone(ZoneInfo(zone))
        for start in (datetime(2024, 3, 10, 7, tzinfo=UTC), datetime(2050, 7, 1, tzinfo=UTC))
        for minutes in (-1, 0)
    ]
    arrow = pa.table({"c": [*moments, None]})
    for form in (arrow, arrow.to_pandas(), pl.from_arrow(arrow), through_parquet(arrow, tmp_path)):
        assert list(map(str, by_row(as_table(form).column("c")))) == [*map(str, moments), "None"]


def test_names_that_are_not_text():
    expected = outcome(read({"0": [1, 2], "1": ["a", "b"]}, target="1"))
    assert outcome(read(pd.DataFrame([[1, "a"], [2, "b"]]), target="1")) == expected
    training = read([{0: 1, 1: "a"}, {0: 2, 1: "b"}], target="1")
    assert outcome(training) == expected
    assert training.schema.read([{0: 7}])[0].tolist() == [[7]]


def test_options_take_a_frames_own_labels():
    frame = pd.DataFrame([[1, "a", 5, 0], [2, "b", 6, 0]])
    model = cattree.train(frame, target=1, ignore=frame.columns[3:], types={0: "categorical"})
    assert [(c["name"], c["type"]) for c in model.columns] == [
        ("0", "categorical"),
        ("2", "numeric"),
    ]


def test_a_repeated_name_is_refused(tmp_path):
    arrow = pa.table([[1], [2], [3]], names=["c", "c", "y"])
    for form in (arrow, pd.DataFrame([[1, 2, 3]], columns=["c", "c", "y"])):
        assert '"c" appears 2 times' in refusal(read, form).detail
    assert '"c" appears 2 times' in refusal(through_parquet, arrow, tmp_path).detail


def test_parquet_keeps_names_and_leaves_out_the_pandas_index(tmp_path):
    frame = pd.DataFrame({'a"': [1, 2, 3], 'A"': [{"k": [1]}] * 3, "y": [0, 1, 0]}, index=[7, 3, 5])
    arrow = pa.Table.from_pandas(frame)
    for form in (frame, arrow, through_parquet(arrow, tmp_path)):
        assert [column.name for column in read(form, ignore=['A"']).schema.columns] == ['a"']


def test_reading_neither_changes_nor_shares_the_callers_memory():
    frame = pd.DataFrame({"c": [1.5, -1.0], "y": [0.5, 1.5]})
    training = read(frame, missing_values=[-1])
    for array in (training.examples.codes[0], training.examples.y, training.schema.read(frame)[0]):
        array[...] = 9
    assert frame.to_dict("list") == {"c": [1.5, -1.0], "y": [0.5, 1.5]}


def test_reading_imports_no_frame_library():
    script = (
        "import sys, cattree.data.reading;"
        "sys.exit(bool({'pandas', 'polars', 'pyarrow'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
