import re
import tracemalloc
import zipfile
from datetime import date, datetime, time, timedelta

import pytest
from openpyxl import Workbook
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from cattree.limits import Limits
from cattree_service import tables
from cattree_service.tables import workbook
from tests.data.helpers import outcome, read, refusal

XLSX = tables.media_type_of("book.xlsx")
HEADER = ["zip", "spend", "day", "at", "opens", "wait", "member", "y"]
ROWS = [
    ["00731", 1.5, date(2024, 3, 4), datetime(2024, 3, 4, 9, 30), time(9), timedelta(2), True, "a"],
    ["10001", None, None, datetime(1999, 1, 2, 0, 0, 1), time(8, 15), timedelta(0, 90), False, "b"],
    [None, 7, date(2024, 1, 2), None, None, None, None, "a"],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def book_of(**sheets):
    book = Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


@pytest.fixture
def load(tmp_path):
    def load(book, edit=None, **options):
        book.save(path := tmp_path / "book.xlsx")
        if edit:
            with zipfile.ZipFile(path) as archive:
                parts = {name: archive.read(name) for name in archive.namelist()}
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
                for name, content in parts.items():
                    archive.writestr(name, edit(content) if "sheet1" in name else content)
        options = {"content_type": XLSX, "max_columns": 100} | options
        tables.convert(path, tmp_path / "stored", **options)
        return tables.load(tmp_path / "stored", Limits())

    return load


LAYOUTS = {
    "clean": [HEADER, *ROWS],
    "titles": [["Customers"], ["As of", date(2024, 4, 1)], [], HEADER, *ROWS],
    "away from the corner": [[], [], *([None, None, *row] for row in (HEADER, *ROWS))],
    "empty rows": [HEADER, [], ROWS[0], [" "], *ROWS[1:], [None] * 20],
    "pandas index": [[None, *HEADER], *([n, *row] for n, row in enumerate(ROWS))],
}


@pytest.mark.parametrize("rows", LAYOUTS.values(), ids=LAYOUTS)
def test_a_sheet_reads_as_its_values(load, rows):
    assert outcome(read(load(book_of(data=rows)))) == outcome(read(RECORDS))


def test_dates_from_1904_and_a_wrong_recorded_size(load):
    book = book_of(data=[HEADER, *ROWS])
    book.epoch = CALENDAR_MAC_1904
    table = load(book, lambda xml: re.sub(rb'dimension ref="[^"]*"', b'dimension ref="A1"', xml))
    assert outcome(read(table)) == outcome(read(RECORDS))


def test_a_sheet_is_chosen_by_name_or_is_the_first_that_holds_a_table(load):
    book = book_of(
        empty=[], hidden=[["h", "i"], [1, 2]], first=[["f"], [1]], März=[["m", 2024], [1, 2]]
    )
    book["hidden"].sheet_state = "hidden"
    assert load(book).names == ["m", "2024"]
    assert load(book_of(empty=[], column=[["f"], [1]])).names == ["f"]
    assert load(book, sheet="märz").names == ["m", "2024"]
    assert load(book, sheet="hidden").names == ["h", "i"]
    assert '"first", "März"' in refusal(load, book, sheet="April").detail
    assert refusal(load, book, sheet="empty").code == "no_rows"
    assert "not a workbook" in refusal(load, book, sheet="first", content_type="text/csv").detail


def test_faults_are_named(load, tmp_path):
    rows = [["a", "b"], *[[1, 2]] * 600, [1, 2, None, "note"]]
    assert 'Cell D602 holds "note"' in refusal(load, book_of(data=rows)).detail
    assert '"a" appears 2 times' in refusal(load, book_of(data=[["a", "a"], [1, 2]])).detail
    assert "cannot be read" in refusal(load, book_of(data=rows), lambda xml: xml[:-900]).detail
    for content, cause in [(b"a,b\n1,2\n", "not a zip"), (b"\xd0\xcf\x11\xe0\xa1", "password")]:
        (path := tmp_path / "other.xlsx").write_bytes(content)
        assert cause in refusal(list, tables.read_rows(path)).detail


def test_a_cell_in_the_far_corner_takes_little_memory(load):
    book = book_of(data=[["a", "b"], [1, 2]])
    book["data"]["XFD21000"] = "stray"
    tracemalloc.start()
    try:
        assert "Cell XFD21000" in refusal(load, book).detail
        assert tracemalloc.get_traced_memory()[1] < 100 * 2**20
    finally:
        tracemalloc.stop()


def test_limits_hold_after_decompression(load, tmp_path, monkeypatch):
    book = book_of(data=[HEADER, *ROWS])

    def padded(xml):
        return xml.replace(b"<sheetData>", b"<sheetData>" + b" " * 2**20)

    assert "MAX_DATASET_BYTES" in refusal(load, book, padded, max_bytes=2**20).detail
    assert (tmp_path / "book.xlsx").stat().st_size < 20_000
    assert load(book, padded, max_bytes=2**21).n_rows == len(ROWS)
    assert "max_columns is 7" in refusal(load, book, max_columns=7).detail
    assert "max_training_cells" in refusal(load, book, max_cells=23).detail
    monkeypatch.setattr(workbook, "_MOST_ROWS", 3)
    assert "more than 3 rows" in refusal(load, book).detail
    monkeypatch.setattr(workbook, "LARGEST_HELD_PART", 2_000)
    assert "part" in refusal(load, book).detail
