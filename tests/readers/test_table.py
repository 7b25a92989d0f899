import gzip

import polars as pl
import pytest

from tuiprof.model.errors import TuiprofError
from tuiprof.model.progress import Cancelled, watched_by
from tuiprof.readers import rows, unpack
from tuiprof.readers.probe import MAX_LINE_BYTES, Probe
from tuiprof.readers.table import Table

HEADER = "Id,Name,Value,End\n"
LINES = [f'{id},"f(int, int)",{id}000.5,{10**15 + id}\n' for id in range(1, 7)]
CLEAN = HEADER + "".join(LINES)
ROWS = [(id, "f(int, int)", id * 1000 + 0.5, 10**15 + id) for id in range(1, 7)]
TYPES = {"Id": pl.Int64, "Name": pl.String, "Value": pl.Float64, "End": pl.Int64}


@pytest.fixture(params=[2**20, 50], ids=["one block", "many blocks"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_BYTES", request.param)

    def read_table(content, *names, reduce=None):
        path = tmp_path / "[t].csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = Table.find(Probe(path), "Id", "Name")
        frame = table.read(table.locate({name: (TYPES[name], name) for name in names or TYPES}), reduce)
        return frame.rows(), [(one.rule, one.message) for one in table.diagnostics if one.severity != "info"]

    return read_table


def separated(separator):
    return CLEAN.replace(", ", "@").replace(",", separator).replace("@", ", ")


RESAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "semicolons and decimal commas": separated(";").replace(".", ","),
    "grouped with points": separated(";").replace("000.5", ".000,5"),
    "grouped with commas": separated("\t").replace("000.5", ",000.5"),
    "grouped with spaces": separated(";").replace("000.5", "\u202f000,5"),
    "quoted decimal commas": HEADER + "".join(f'{i},"{n}","{str(v).replace(".", ",")}",{e}\n' for i, n, v, e in ROWS),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "letter case": HEADER.upper() + "".join(LINES),
    "title": "My run, Tuesday,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "padded rows": HEADER + "".join(LINES).replace("\n", ",,\n"),
    "padded everywhere": CLEAN.replace("\n", ",\n"),
    "spaces": separated(", "),
    "no final newline": CLEAN[:-1],
    "joined files": HEADER + "".join(LINES[:3]) + HEADER + "".join(LINES[3:]),
}


@pytest.mark.parametrize("form", RESAVED)
def test_a_resaved_file_gives_the_same_rows(read, form):
    assert read(RESAVED[form]) == (ROWS, [])


def test_a_sound_file_is_never_sifted(read, monkeypatch):
    monkeypatch.delattr(rows.Rows, "sift")
    assert read(CLEAN)[0] == read(RESAVED["semicolons and decimal commas"])[0] == ROWS


def test_a_cut_anywhere_in_the_last_row_costs_that_row(read):
    for lost in range(2, len(LINES[-1])):
        found, [(rule, message)] = read(CLEAN[:-lost])
        assert (found, rule) == (ROWS[:-1], "truncated-file")
        assert "5 complete rows" in message


def test_a_cut_gzip_gives_its_complete_rows(read):
    found, [(rule, _)] = read(gzip.compress(CLEAN.encode(), compresslevel=0)[:-50])
    assert (found, rule) == (ROWS[:4], "truncated-file")


def test_a_corrupt_gzip_is_refused(read):
    with pytest.raises(TuiprofError, match="corrupt"):
        read(gzip.compress(CLEAN.encode(), compresslevel=0).replace(b"3000.5", b"9000.5"))


@pytest.mark.parametrize("row", ['3,"f",7\n', '3,"f",7,8,9\n', '3,"f(in\n', "3,f(int, int),7,8\n"])
@pytest.mark.parametrize("names", [tuple(TYPES), ("Id",)])
def test_a_ragged_row_is_left_out_and_shifts_nothing(read, row, names):
    found, [(rule, message)] = read(CLEAN.replace(LINES[2], row), *names)
    assert found == [one[: len(names)] for one in ROWS if one[0] != 3]
    assert rule == "bad-cell"
    assert "line 4 has" in message


@pytest.mark.parametrize("cell", ["oops", "NaN", "inf", "1e999", "0x1F"])
def test_a_bad_cell_is_null_and_named_with_its_line(read, cell):
    found, [(_, message)] = read(CLEAN.replace("5000.5", cell))
    assert found == [*ROWS[:4], (5, "f(int, int)", None, 10**15 + 5), ROWS[5]]
    assert f"line 6, Value is '{cell}'" in message


def test_a_quoted_line_break_is_no_damage(read):
    found, notes = read(CLEAN.replace("int, int", "int,\n int"))
    assert ([row[0] for row in found], notes) == ([1, 2, 3, 4, 5, 6], [])


@pytest.mark.parametrize(("header", "count"), [("Id,Name,Value\n", 3), ("Id,Name,Extra,Value,End\n", 5)])
def test_a_header_of_another_length_is_refused(read, header, count):
    with pytest.raises(TuiprofError, match=f"header has {count} columns but the rows have 4"):
        read(header + "".join(LINES))


def test_rows_under_another_header_are_not_misread(read):
    found, [(rule, message)] = read(CLEAN + "End,Name,Value,Id\n9,g,9,9\n8,g,8,8\n" + HEADER + LINES[0])
    assert (found, rule) == ([*ROWS, ROWS[0]], "unreadable-file")
    assert "line 8" in message


def test_reduce_sees_every_row(read):
    assert read(CLEAN, reduce=lambda rows: rows.filter(pl.col("Id") > 1).select(pl.sum("Id")))[0] == [(20,)]
    assert read(HEADER, reduce=lambda rows: rows.select(pl.len()))[0] == [(0,)]


def test_cancelling_stops_a_streamed_read(read):
    def cancel(*_):
        if next(calls) == 2:
            raise Cancelled

    calls = iter(range(10**6))
    with watched_by(cancel), pytest.raises(Cancelled):
        read(CLEAN * 15_000, reduce=lambda rows: rows.select(pl.sum("Id")))


def test_an_endless_line_is_refused(read):
    with pytest.raises(TuiprofError, match="line of over 4 MiB"):
        read(CLEAN + "7" * (2 * MAX_LINE_BYTES))


def test_a_gzip_that_unpacks_beyond_reason_is_refused(read, monkeypatch):
    monkeypatch.setattr(unpack, "ANY_RATIO_BELOW", 2**16)
    monkeypatch.setattr(rows, "BLOCK_BYTES", 2**20)
    with pytest.raises(TuiprofError, match="unpacks to over"):
        read(gzip.compress(CLEAN.encode() + b"\n" * 2**23))
