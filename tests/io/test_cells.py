"""Formats, numbers and dates as people save them, each with its right value."""

import gzip
import zipfile
from datetime import datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

from safelfd.errors import InputError, InputWarning
from safelfd.io import files
from safelfd.io.logs.steps import LogColumns, read_steps
from safelfd.io.tables import read_table, write_table

DATA = {"state": ["007", "é", "3"], "x": [0.1234567890123456, 1e-12, 1.418]}


def contents(source):
    table = read_table(source, ["state", "x"])
    return {"state": table.distinct("state")[1], "x": table.numbers("x").tolist()}


@pytest.fixture
def column(tmp_path):
    """A table of text whose column x has these cells, beside a column of `other`."""

    def save(cells, separator=";", other="1"):
        rows = "".join(f'"{cell}"{separator}"{other}"\n' for cell in cells)
        (tmp_path / "t.csv").write_text(f"x{separator}y\n{rows}", encoding="utf-8")
        return read_table(tmp_path / "t.csv", ["x"])

    return save


@pytest.mark.parametrize(
    "suffix",
    ["csv.gz", "TSV.BZ2", "csv.xz", "csv.zst", "jsonl", "jsonl.gz", "json", "arrow", "arrows"],
)
def test_every_format_that_is_written_is_read(tmp_path, suffix):
    write_table(DATA, path := tmp_path / f"t.{suffix}")
    assert contents(path) == DATA


@pytest.mark.parametrize("name", ["t.csv.zip", "t.csv.gz", "t.feather", "t.xlsx", "t.ndjson"])
def test_files_that_pandas_wrote(tmp_path, name):
    frame, path = pd.DataFrame(DATA), tmp_path / name
    writers = {".feather": frame.to_feather, ".xlsx": frame.to_excel}
    if name == "t.ndjson":
        frame.to_json(path, orient="records", lines=True, double_precision=15)
    else:
        writers.get(path.suffix, frame.to_csv)(path)
    assert contents(path) == {"state": DATA["state"], "x": pytest.approx(DATA["x"], rel=1e-14)}


def test_json_lines_may_nest_and_change_type_late(tmp_path):
    rows = '{"s": {"x": 1, "v": [1, 2]}, "n": "NaN"}\n' * 200 + '{"s": {"x": 0.5}, "z": NaN}\n'
    (path := tmp_path / "t.jsonl").write_text(rows)
    table = read_table(path, ["s_x", "s_v_1"])
    assert table.numbers("s_x")[-2:].tolist() == [1, 0.5] and table["n"][0] == "NaN"


def test_damaged_and_oversized_archives_are_refused(tmp_path, monkeypatch):
    packed = gzip.compress(b"state,x\n" + b"1,2\n" * 9999)
    (tmp_path / "cut.csv.gz").write_bytes(packed[:-20])
    (tmp_path / "large.csv.gz").write_bytes(packed)
    with zipfile.ZipFile(tmp_path / "two.zip", "w") as archive:
        archive.writestr("a.csv", "")
        archive.writestr("b.csv", "")
    for name, message in ("cut.csv.gz", "cannot unpack"), ("two.zip", "not one table"):
        with pytest.raises(InputError, match=message):
            contents(tmp_path / name)
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to a size past the limit"):
        contents(tmp_path / "large.csv.gz")


def test_a_workbook_with_a_title_notes_dates_and_a_failed_formula(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as book:
        book.add_worksheet("Notes").write(0, 0, "Kept by the night shift")
        sheet, day = book.add_worksheet("Log"), book.add_format({"num_format": "dd.mm.yyyy"})
        sheet.write(1, 1, "Title")
        sheet.write_row(3, 1, ["State", "x", "day", "outcome"])
        for row, cells in enumerate(zip(*DATA.values(), strict=True), 4):
            sheet.write_row(row, 1, cells)
            sheet.write_datetime(row, 3, datetime(2025, 3, row), day)
        sheet.write_formula(5, 4, "=1/0", None, "#DIV/0!")
    with pytest.warns(InputWarning, match="sheet 'Log' was read, and not 'Notes'"):
        assert contents(path) == DATA
        table = read_table(path, ["state"])
    assert (table.times("day") / 86_400e6).tolist() == [0, 1, 2]
    with pytest.raises(InputError, match=r"row 6: outcome .* a formula failed"):
        table.failed()


def test_in_a_workbook_only_text_can_hide_thousands(tmp_path):
    cells = [990, 1.418, 2.619, 2.157]
    pd.DataFrame({"x": cells, "y": map(str, cells)}).to_excel(path := tmp_path / "t.xlsx")
    assert read_table(path, ["x"]).numbers("x").tolist() == cells
    assert read_table({"x": cells}, ["x"]).numbers("x").tolist() == cells
    with pytest.raises(InputError, match=r"row 3.*decimals or thousands"):
        read_table(path, ["y"]).numbers("y")


def test_two_sheets_that_both_fit_are_refused(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        for name in "Monday", "Tuesday":
            pd.DataFrame(DATA).to_excel(book, sheet_name=name)
    with pytest.raises(InputError, match="both 'Monday' and 'Tuesday'"):
        contents(path)


def test_a_wrapped_header_and_a_repeated_one(tmp_path):
    header = '\ufeff"Operator\r\nnotes",state,x\r\n'
    (path := tmp_path / "t.csv").write_bytes(
        f"{header}a,1,2\n{header}b,2,?\n".encode().replace(b"\n\xef\xbb\xbf", b"\n")
    )
    with pytest.warns(InputWarning, match="line 4: the header is repeated"):
        table = read_table(path, ["state", "x"])
    assert table.labels("state") == (1, 2) and table.others("state", "x") == ["Operator notes"]
    assert table.locate(1).endswith("line 6")


@pytest.mark.parametrize(
    ("cells", "separator", "other", "values"),
    [
        (["1.418", "990"], ";", "0,5", [1418, 990]),
        (["1.418", "990"], ";", "0.5", [1.418, 990]),
        (["1.418", "0.990"], ";", "1", [1.418, 0.99]),
        (["1,418", "990"], ";", "1", [1.418, 990]),
        (["1,418", "990"], ",", "0.5", [1418, 990]),
        (["1.125", "100"], ",", "1", [1.125, 100]),
        (["1.418", "1.234.567"], ";", "1", [1418, 1234567]),
        (["1.418", "1.418,5", "0,5"], ";", "1", [1418, 1418.5, 0.5]),
        (["1,418", "-1,418.5", "12,34,567"], ",", "1", [1418, -1418.5, 1234567]),
        (["1 418,5", "1\u202f418", "1'418"], ";", "1", [1418.5, 1418, 1418]),
        (["25%", "$5", "−１.５", "2,5 €", "TRUE"], ";", "1", [0.25, 5, -1.5, 2.5, 1]),
    ],
)
def test_numbers(column, cells, separator, other, values):
    assert column(cells, separator, other).numbers("x").tolist() == values


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["990", "1.418"], ";"),
        (["990", "1.418", "2.619", "2.157"], "\t"),
        (["990", "1,418"], ","),
        (["0,5", "1.418"], ";"),
        (["0.5", "1,418"], ";"),
    ],
)
def test_a_number_that_reads_two_ways_is_refused(column, cells, separator):
    with pytest.raises(InputError, match=r"line 3.*decimals or thousands"):
        column(cells, separator).numbers("x")


@pytest.mark.parametrize("read", ["parsed", "labels"])
def test_an_error_cell_is_neither_a_number_nor_a_label(column, read):
    with pytest.raises(InputError, match="line 3: x is '#DIV/0!'"):
        getattr(column(["30", "#DIV/0!", "24"]), read)("x")


@pytest.mark.parametrize(
    "form",
    [
        *("%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%m/%d/%Y", "%d/%m/%y", "%d-%b-%y", "%B %d, %Y"),
        *("%Y年%m月%d日", "%a, %d %b %Y %H:%M:%S GMT", "%m/%d/%Y %I:%M %p", "%Y-%m-%dT%H:%M:%S.%f"),
    ],
)
def test_dates(column, form):
    hours = np.array([48, 0, 24, 984]) + [13, 0, 12, 1] * np.array("%M" in form)
    cells = [(datetime(2025, 3, 31) + timedelta(hours=int(h))).strftime(form) for h in hours]
    assert (column(cells).times("x") / 3600e6).tolist() == hours.tolist()


@pytest.mark.parametrize(
    ("cells", "hours"),
    [
        (["2025-03-30T01:00+01:00", "2025-03-30 03:00:00+02:00", "2025-03-30T02:00Z"], [0, 1, 2]),
        (["01.02.2025", "02.02.2025"], [0, 24]),
        (["2025-02", "2025-03"], [0, 28 * 24]),
        (["9:30", "10:00"], [0, 0.5]),
    ],
)
def test_zones_months_and_times_of_day(column, cells, hours):
    assert (column(cells).times("x") / 3600e6).tolist() == hours


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2025", "01/02/2025"], "which number is the day"),
        (["31/03/2025", "31/04/2025"], "a time like"),
        (["00:05", "23:55"], "past midnight"),
    ],
)
def test_dates_that_are_ambiguous_or_wrong(column, cells, message):
    with pytest.raises(InputError, match=f"line 3.*{message}"):
        column(cells).times("x")


@pytest.mark.parametrize(
    ("clock", "steps"),
    [
        ([0.1, 0.2, 0.3, 0.5, 0.6], [0, 1, 2, 4, 5]),
        ([0.0, 0.033, 0.067, 0.133, 0.167], [0, 1, 2, 4, 5]),
        (["Jan 2025", "Feb 2025", "Mar 2025", "May 2025", "Jun 2025"], [0, 1, 2, 4, 5]),
        ([2**62 + tick for tick in (0, 1, 2, 4, 5)], [0, 1, 2, 4, 5]),
        ([0, 1, 4.5, 5, 9], [0, 1, 2, 3, 4]),
    ],
)
def test_a_regular_clock_shows_its_gaps(clock, steps):
    log = {"episode": [0] * 5, "step": clock[::-1], "state": [1] * 5, "action": [1] * 5}
    assert read_steps(log, LogColumns()).step.tolist() == steps


@pytest.mark.parametrize(
    "values",
    [
        [np.int64(1), 0.5],
        [True, np.float32(0.5)],
        np.array([1, 0.5], dtype=object),
        np.array([1, 0.5], dtype=">f2"),
        pd.Series([np.int64(1), 0.5], dtype=object),
    ],
)
def test_a_column_does_not_take_its_type_from_its_first_value(values):
    assert read_table({"x": values}, ["x"]).numbers("x").tolist() == [1, 0.5]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_pandas_times_at_any_resolution_and_in_any_zone(tmp_path, unit):
    times = pd.to_datetime(["2025-03-31", "2025-04-01", "2025-04-03"]).as_unit(unit)
    zoned = times.tz_localize(timezone(timedelta(hours=5, minutes=30)))
    frame = pd.DataFrame({"a": times, "b": zoned, "c": times - times[0]})
    frame.to_parquet(path := tmp_path / "t.parquet")
    for source in frame, path, pa.table(frame):
        table = read_table(source, ["a"])
        for name in "abc":
            assert (table.times(name) / table.times(name)[1]).tolist() == [0, 1, 3]


def test_integers_of_128_bits_keep_every_digit():
    ids = [2**100 + 1, 2**100, 2**100 + 1]
    for source in {"episode": ids}, pl.DataFrame({"episode": pl.Series(ids, dtype=pl.Int128)}):
        episode, names = read_table(source, ["episode"]).episodes()
        assert episode.tolist() == [1, 0, 1] and str(names[0]) == str(2**100)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.jsonl", '{"a": 1}\n\n{"a": NaN}\n{"a": 3,}\n', "line 4 column"),
        ("t.json", '[\n {"a": 1},\n // a note\n {"a": 2}\n]', "line 3 column 2"),
        ("t.json", " \n", "is empty"),
    ],
)
def test_faulty_json_is_refused_with_its_line(tmp_path, name, text, message):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_table(path, ["a"])
