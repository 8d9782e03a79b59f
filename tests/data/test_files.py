import csv
import gzip
import io
import json

import pytest

from cattree.limits import Limits
from cattree_service import tables
from cattree_service.tables import batches, json_rows
from tests.data.helpers import outcome, read, refusal, trained_values

HEADER = ["city", "zip", "spend, €", "joined", "y"]
ROWS = [
    ["Zürich", "00731", "1250.5", "2024-03-14", "yes"],
    ['The "Bronx", NY', "10001", "7", "2024-01-02", "no"],
    ["O'Neil; Co", "00731", "", "2023-12-31", "yes"],
    ["#1", "94105", "0.25", "", "no"],
    ["", "10001", "12", "2024-02-29", "no"],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
JSON, JSON_LINES = "application/json", "application/x-ndjson"


def written(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def german(row):
    day_first = ".".join(reversed(row[3].split("-")))
    return [
        *row[:2],
        row[2].replace("1250", "1.250").replace(".5", ",5").replace("0.2", "0,2"),
        day_first,
        row[4],
    ]


@pytest.fixture
def load(tmp_path):
    def load(content, content_type="text/csv", max_columns=100, **limits):
        source = tmp_path / "upload"
        source.write_bytes(content if isinstance(content, bytes) else content.encode())
        load.summary = tables.convert(
            source,
            tmp_path / "stored",
            content_type=content_type,
            max_columns=max_columns,
            **limits,
        )
        return tables.load(tmp_path / "stored", Limits())

    return load


R_TABLE = written(
    [HEADER, *([n, *row] for n, row in enumerate(ROWS, 1))],
    delimiter=" ",
    doublequote=False,
    escapechar="\\",
    quoting=csv.QUOTE_ALL,
)
SAVED_AGAIN = {
    "clean": written(),
    "semicolons": written(delimiter=";"),
    "tabs": written(delimiter="\t"),
    "pipes": written(delimiter="|"),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "backslashes": written(doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL),
    "byte-order mark and CRLF": "\ufeff" + written(lineterminator="\r\n", quoting=csv.QUOTE_ALL),
    "carriage returns": written(lineterminator="\r"),
    "no last line break": written().rstrip(),
    "spaces after commas": written(delimiter="|", quoting=csv.QUOTE_ALL).replace("|", ", "),
    "empty rows": "\n" + written().replace("\n", "\n\n   \n,,,,\n"),
    "title": "Customers\n" + written(),
    "title with commas": "Customers, March 2024\nExported by sales, 3 April\n\n" + written(),
    "padded title": written(
        [["Customers"] + [""] * 4, ["As of", "April", "", "", ""], HEADER, *ROWS]
    ),
    "separator hint": "sep=;\n" + written(delimiter=";"),
    "German with a title": "Kunden, März\n" + written([HEADER, *map(german, ROWS)], delimiter=";"),
    "empty columns": written([["", *row[:2], "", *row[2:], "", ""] for row in (HEADER, *ROWS)]),
    "separator ends rows": written([HEADER, *([*row, ""] for row in ROWS)]),
    "separator ends header": written([[*HEADER, ""], *ROWS]),
    "R's write.table": R_TABLE,
    "R's write.table with tabs": R_TABLE.replace('" "', '"\t"'),
    "R's write.table with commas": R_TABLE.replace('" "', '","'),
    "row names, unquoted": written(
        [HEADER, *([f"car {n}", *row] for n, row in enumerate(ROWS))], delimiter="\t"
    ),
    "carets": written(delimiter="^"),
    "Hive's separator": written(delimiter="\x01"),
    "pandas index": written([["", *HEADER], *([n, *row] for n, row in enumerate(ROWS))]),
}


@pytest.mark.parametrize("content", SAVED_AGAIN.values(), ids=SAVED_AGAIN)
def test_a_file_saved_another_way_gives_the_clean_result(load, content):
    training = read(load(content))
    assert (outcome(training), training.warnings) == (outcome(read(RECORDS)), [])
    assert load.summary.rows == len(ROWS)
    assert [column["name"] for column in load.summary.columns] == HEADER


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("a;b\n1,5;2,5\n3,1;4,2\n", ["a", "b"], 2),
        ("Title\na;b\n1,5;2,5\n3,1;4,2\n", ["a", "b"], 2),
        ("a\tb\nx;1;2\t3\nz;1;2\t4\n", ["a", "b"], 2),
        ('a\tb\n"Hi" there\t5" nail\nx\t4\n', ["a", "b"], 2),
        ("a\nx\nz\n", ["a"], 2),
        ("a\nx;1\nz;2\n", ["a"], 2),
        ("full name\nAnn Lee\nBo Chan\n", ["full name"], 2),
        ("size  kind\n  1.5 x\n 12   z\n", ["size", "kind"], 2),
        ('a,b\n1,"12 Main St\nLeeds, UK"\n2,"3 High St\nYork, UK"\n', ["a", "b"], 2),
        ('a,b\n"Dear Ann, hi\nall well, I hope\nBye",x\n', ["a", "b"], 1),
        ('a\tb\n"one\ntwo\nthree"\tx\n', ["a", "b"], 1),
        ("0,1\n5,6\n", ["0", "1"], 1),
        ("a,b\na,b\nb,a\n", ["a", "b"], 2),
        ("Sales\nshop,2023,2024\nx,1,2\nz,3,4\n", ["shop", "2023", "2024"], 2),
        ("Exported,2024-03-14\n\nc,y\nx,1\nz,0\nx,1\n", ["c", "y"], 3),
        ('a,b\n"x\n\nz",1\n', ["a", "b"], 1),
        (",b\nx,1\nz,2\n", ["column_1", "b"], 2),
        ("a,,c\nx,q,1\nz,r,2\n", ["a", "column_2", "c"], 2),
        ("a,b,c\nx,,\nz,,\n", ["a", "b", "c"], 2),
    ],
)
def test_small_and_odd_layouts(load, content, names, rows):
    table = load(content)
    assert (list(table.names), table.n_rows) == (names, rows)


@pytest.mark.parametrize("rows_before", [1, 700])
@pytest.mark.parametrize(
    ("delimiter", "odd"),
    [
        ("\t", ['"Big pipe', *["bolt"] * 40, 'screen 15"']),
        (",", ['"Big pipe', *["bolt"] * 40, 'screen 15"']),
        ("\t", ['"Big pipe', 'screen 15"']),
        ("\t", ['"Big pipe', "bolt"]),
        ("\t", ['"Hi" there']),
    ],
)
def test_a_stray_quote_is_text_wherever_it_comes(tmp_path, delimiter, odd, rows_before):
    rows = [{"x": x, "y": "u"} for x in ["nut"] * rows_before + odd + ["nut"]]
    lines = [delimiter.join(cells) for cells in ["xy", *(row.values() for row in rows)]]
    (path := tmp_path / "parts.csv").write_text("\n".join(lines))
    assert list(tables.read_rows(path)) == rows


def test_a_late_backslash_escapes_its_quote(tmp_path):
    (path := tmp_path / "parts.csv").write_text("x,y\n" + "nut,u\n" * 700 + '"a \\"b\\" c",v\n')
    assert list(tables.read_rows(path))[-1] == {"x": 'a "b" c', "y": "v"}


def test_another_separator_is_named(load):
    assert 'If "¦" separates' in refusal(read, load("x¦y\na¦1\nb¦2\n")).detail


@pytest.mark.parametrize("content_type", ["text/csv", JSON_LINES])
def test_a_bad_byte_is_located(load, content_type):
    line = b"x,y\r\n" if content_type == "text/csv" else b'{"x": 1}\n'
    content = line * 30_000 + b"caf\xe9 \x81,1\n"
    detail = refusal(load, content, f"{content_type}; charset=windows-1252").detail
    assert 'line 30001 has the byte 0x81 after "café "' in detail
    assert detail.count("windows-1252") == 1
    assert 'line 30001 has the byte 0xE9 after "caf"' in refusal(load, content, content_type).detail


@pytest.mark.parametrize("charset", ["cp1252", "UTF-16", "utf-16le", "gb18030"])
def test_another_encoding_needs_its_charset(load, charset):
    content = written().encode(charset)
    assert outcome(read(load(content, f'Text/CSV; charset="{charset}"'))) == outcome(read(RECORDS))
    assert "encoding" in refusal(load, content).detail


@pytest.mark.parametrize(
    ("content", "content_type", "cause"),
    [
        ("", "text/csv", "no rows"),
        ("a,b\n", "text/csv", "no rows"),
        (" ,\n\n", "text/csv", "no rows"),
        ("a,b,a \n1,2,3\n", "text/csv", '"a" appears 2 times'),
        ("a,b\n1,2\n3,4,5\n6,7\n", "text/csv", "Line 3 has 3 fields"),
        ('a;b\n"x\nz";2\n\n3\n6;7\n', "text/csv", "Line 5 has 1 field"),
        ("a,b\n1,2,3\n4,5,6\n", "text/csv", "Line 2 has 3 fields"),
        ("a,b,c\n1,2\n4,5\n", "text/csv", "Line 2 has 2 fields"),
        ("a,b\n" + "1,2\n" * 2000 + "1\n", "text/csv", "Line 2002"),
        ("a,b,\n" + "1,2,\n" * 2000 + "1,2,3\n", "text/csv", "Line 2002"),
        ('a,b\n1,2\n3,"x\n4,z\n', "text/csv", "Line 3 has a quote"),
        ('"a,b\n1,2\n', "text/csv", "Line 1 has a quote"),
        (b"a,b\n" + b"1,2\n" * 9000 + b"\xe9,1\n", "text/csv", "encoding"),
        (b"PK\x03\x04\x14\x00\xe9\x8b", "text/csv", "its own Content-Type"),
        ("a,b\n1,2\n", "text/csv; charset=klingon", "klingon"),
        ("a,b\n1,2\n", "text/csv; charset=zlib", "zlib"),
        ("a,b\n1,2\n", "image/png", "image/png"),
        ("a,b\n1,2\n", "application/vnd.apache.parquet", "Parquet"),
        ('{"a": 1}\n\n{"a":\n', JSON_LINES, "Line 3"),
        ('[{"a": 1}]', JSON_LINES, JSON),
        ('{"a": 1}\n', JSON, JSON_LINES),
        ("[]", JSON, "no rows"),
        ('[{"a": 1}, 2]', JSON, "Row 1"),
        ('[{"a": 1}, {"a"', JSON, "Row 1"),
        ('[{"a": 1}', JSON, "breaks off"),
        ('[{"a": 1}] x', JSON, "goes on"),
        ("[" * 200_000, JSON, "nested too deeply"),
        ('{"a":' * 200_000, JSON_LINES, "nested too deeply"),
        ('{"a": ' + "9" * 5000 + "}", JSON_LINES, "too long a number"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_fault_is_named_and_leaves_no_file(load, tmp_path, content, content_type, cause):
    error = refusal(load, content, content_type)
    assert cause in error.detail
    assert str(tmp_path) not in error.detail
    assert not (tmp_path / "stored").exists()


def test_limits(load, tmp_path):
    sparse = "".join(json.dumps({f"k{row}": 1}) + "\n" for row in range(6))
    assert "max_columns is 5" in refusal(load, sparse, JSON_LINES, 5).detail
    assert "max_columns is 4" in refusal(load, written(), max_columns=4).detail
    assert "max_training_cells" in refusal(load, written(), max_cells=24).detail
    assert refusal(load, "a" * (batches.LONGEST_ROW + 1)).code == "limit_exceeded"
    load(written(), max_columns=5, max_cells=25)
    error = refusal(tables.load, tmp_path / "stored", Limits(max_training_cells=24))
    assert error.code == "limit_exceeded"


def test_an_ambiguous_type_is_null_until_training_settles_it(load):
    table = load('n,d,when,y\n"1,200",01/02/2024,2024-01-01,1\n15,03/04/2024,,0\n')
    assert [column["type"] for column in load.summary.columns] == [
        None,
        None,
        "datetime",
        "numeric",
    ]
    assert trained_values(read(table, features=["n"], decimal=".")) == [1200, 15]


def test_json_files_keep_types_across_parts(load, monkeypatch):
    monkeypatch.setattr(batches, "_BATCH_CELLS", 1)
    monkeypatch.setattr(json_rows, "_READ_AHEAD", 37)
    runs = [1, True, "1.10", None, 2**53 + 1, 0.5, float("nan")]
    rows = [{"c": value, "y": str(n % 2)} for value in runs for n in range(500)]
    for row in rows[1700:]:
        row["late"] = 7.5
    expected = outcome(read(rows))
    assert outcome(read(load(json.dumps(rows, indent=1), JSON))) == expected
    assert outcome(read(load("\n".join(map(json.dumps, rows)), JSON_LINES))) == expected


def test_rows_come_in_order_with_their_text(tmp_path):
    path = tmp_path / "Rows.CSV.gz"
    path.write_bytes(gzip.compress(SAVED_AGAIN["title"].encode()))
    assert list(tables.read_rows(path)) == RECORDS
    (path := tmp_path / "rows.ndjson").write_text('{"id": "007", "n": NaN}\n{"id": [1]}\n')
    assert repr(list(tables.read_rows(path))) == "[{'id': '007', 'n': nan}, {'id': [1]}]"
    assert ".csv" in refusal(tables.media_type_of, "book.xls").detail
