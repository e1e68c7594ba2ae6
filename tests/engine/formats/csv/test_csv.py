import csv
import io
import re
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from howdah_engine.formats import BadRecord, Csv
from howdah_engine.formats.arrow.escape import restore
from howdah_engine.formats.base import ReadStats
from howdah_engine.formats.csv import cutting, quoting, reader
from howdah_engine.formats.errors import BadInput, UnwritableRecord
from howdah_engine.formats.lines import line_reader
from tests.engine.formats.helpers import (
    batches_of,
    files_in,
    places_of,
    read,
    saved,
    splits_of,
    write,
)

CLEAN = [{"id": "1", "name": "é"}, {"id": "2", "name": "b"}]


@pytest.fixture(params=["arrow", "python"], autouse=True)
def parser(request, monkeypatch):
    if request.param == "arrow":
        monkeypatch.setattr(reader, "_WORTH_ARROW_BYTES", 0)


def complaint(path, format):
    """What a job would be told about a file: by its first bad record, or by an error."""
    try:
        return next(each.message for each in read(path, format) if isinstance(each, BadRecord))
    except BadInput as error:
        return str(error)


@pytest.mark.parametrize("size", [1, 2, 3, 8, 13, 21])
def test_a_quoted_line_end_stays_in_its_record(tmp_path, size):
    path = saved(tmp_path, 'id,note\n1,"top\n2,fake\nend"\n3,ok\n')
    expected = [{"id": "1", "note": "top\n2,fake\nend"}, {"id": "3", "note": "ok"}]
    assert read(path, Csv(), size) == expected
    assert places_of(path, Csv(), size) == [f"{path}, line 2", f"{path}, line 5"]


def test_a_file_of_long_quoted_fields_is_still_shared_among_maps(tmp_path):
    path = saved(tmp_path, "id,note\n" + ('1,"' + "x\n" * 50 + '"\n') * 100)
    assert len(splits_of(path, Csv(), 1000)) >= 9


@settings(max_examples=120)
@given(
    header=st.sampled_from(["a,b\n", "a, b\n"]),
    body=st.lists(st.sampled_from([*'""",,,\n\n\ra é\ufeff\0', '"x"', "\r\n"]), max_size=30),
    size=st.integers(1, 20),
    step=st.integers(1, 20),
)
def test_any_text_gives_one_result_at_every_size(tmp_path, monkeypatch, header, body, size, step):
    text = header + "".join(body)
    path = saved(tmp_path, text)

    def result(*args, **options):
        try:
            return read(path, Csv(), *args, **options), places_of(path, Csv(), *args, **options)
        except BadInput as error:
            return str(error)

    with monkeypatch.context() as patch:
        patch.setattr(reader, "_WORTH_ARROW_BYTES", 1 << 30)
        whole = result()
    with monkeypatch.context() as patch:
        patch.setattr(line_reader, "_PROBE_BYTES", 3)
        patch.setattr(cutting, "LOOK_BACK_BYTES", step)
        patch.setattr(quoting, "_TAIL_BYTES", step)
        assert result(size, batch_bytes=step) == whole
    if isinstance(whole, tuple) and not any(isinstance(each, BadRecord) for each in whole[0]):
        _, *rows = csv.reader(io.StringIO(text, newline=""), skipinitialspace=" " in header)
        assert [list(each.values()) for each in whole[0] if any(each.values())] == [
            row for row in rows if len(row) == 2 and any(row)
        ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffid;name\r\n1;é\r\n2;b\r\n;\r\n",
        "id\tname\r1\té\r\r2\tb",
        "\n;;\nid|name\n1|é\n  \n2|b\n\n",
        '"",""\n"id","name"\n"1","é"\n"2","b"\n"",""\n',
        "id,name,,\n1,é,,\n2,b,,\n,,,\n",
        "id , name \n1, é\n2,b\n",
        '"id", "name"\n1, "é"\n"2",  b\n',
        "sep=;\r\nid;name\r\n1;é\r\n2;b\r\n",
    ],
)
@pytest.mark.parametrize("size", [None, 5])
def test_a_spreadsheets_file_gives_the_clean_records(tmp_path, text, size):
    assert read(saved(tmp_path, text), Csv(), size) == CLEAN


@pytest.mark.parametrize("title", ["Sales", "Sales;", "Sales, 2024", "Sales\r\nAll", ";Sales;x;"])
def test_a_title_row_names_skip_lines(tmp_path, title):
    path = saved(tmp_path, f"\ufeff{title}\r\nid;name\r\n1;é\r\n2;b\r\n;\r\n")
    assert "skip_lines=" in complaint(path, Csv())
    assert read(path, Csv(skip_lines=len(title.splitlines())), 7) == CLEAN


def test_each_file_is_read_by_its_own_header(tmp_path):
    for name, text in {"a": "id,name\n1,é\n", "b": "name;id\nb;2\n", "c": "", "d": "id\n"}.items():
        saved(tmp_path, text, name)
    assert read(tmp_path, Csv()) == CLEAN


def test_the_separator_is_the_one_that_the_rows_bear_out(tmp_path):
    path = saved(tmp_path, "name;price, net\na;1\nb;2,5\n")
    assert read(path, Csv())[1] == {"name": "b", "price, net": "2,5"}
    assert read(saved(tmp_path, 'c;"a,b"\n1;2,5\n'), Csv()) == [{"c": "1", "a,b": "2,5"}]
    assert "separator=" in complaint(saved(tmp_path, "a;b,c\n1;2,3\n"), Csv())


@pytest.mark.parametrize("cells", [["A|B", "C|D"], ["a;b", "c"], ["a", "b\tc"]])
def test_a_header_with_no_separator_has_one_column(tmp_path, cells):
    path = saved(tmp_path, "\n".join(["genres", *cells]))
    assert read(path, Csv()) == [{"genres": cell} for cell in cells]


def test_one_row_does_not_tell_which_of_two_separators_is_meant(tmp_path):
    path = saved(tmp_path, "1,Toy,A|B|C|D\n")
    assert complaint(path, Csv(header=False)).endswith("with separator=.")
    assert read(path, Csv(header=False, columns=list("abc"))) == [
        {"a": "1", "b": "Toy", "c": "A|B|C|D"}
    ]


def test_a_file_with_no_header_has_numbered_or_given_columns(tmp_path):
    path = saved(tmp_path, "1;é\n2;b\n")
    assert read(path, Csv(header=False, types={0: int}), 2) == [{0: 1, 1: "é"}, {0: 2, 1: "b"}]
    assert read(path, Csv(header=False, columns=["id", "name"])) == CLEAN


@pytest.mark.parametrize(
    ("text", "format", "words"),
    [
        ("a,b,a\n1,2,3\n", Csv(), r"'a' more than once, at the places \[1, 3\].*no header.$"),
        ("a,,,b\n1,2,3,4\n", Csv(), r"columns with no name, at the places \[2, 3\]"),
        ("Sales\nAll; 2024\na;b;c\n1;2;3\n", Csv(), "skip_lines="),
        ("a\n#DIV/0!\n", Csv(types={"a": int}), r"nulls=\['#DIV/0!'\]"),
        ("QTY,b\n1,2\n", Csv(types={"qty": int}), r"Did you mean 'QTY'\?$"),
        ("1,2\n", Csv(header=False, types={"qty": int}), "Name them with columns="),
        ("a,b\n1,2\n", Csv(types={"c": int}), "names the column 'c'"),
        ('a,b\n1,"x\nyy\nzz\n', Csv(), "line 2: a quote opens a field"),
        ('a,b\n1,"x\n2,"y"\n', Csv(), "text follows its closing quote"),
        ('a,b\n1,2\n3,"cut', Csv(), "not closed"),
        ('a,"b\n1,2\n3,4\n', Csv(), "not closed"),
        ("a;b\n1;2,5\n", Csv(types={"b": float}), "'2,5', which float cannot read.*decimal="),
        ("a;b\n1;1.234\n", Csv(types={"b": float}, decimal=","), "'1.234'"),
        ("a\n3.0\n1.000\n", Csv(types={"a": int}), "'1.000'"),
        ("a\n01/02/2024\n", Csv(types={"a": date}), "ISO"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, text, format, words):
    assert re.search(words, complaint(saved(tmp_path, text), format))


def test_an_open_quote_is_given_up_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(line_reader, "MAX_RECORD_BYTES", 50_000)
    with pytest.raises(BadInput, match=r"line 2.*the limit for a record"):
        read(saved(tmp_path, 'a,b\n1,"' + "x\n" * 50_000), Csv(), batch_bytes=10_000)


def test_a_field_may_be_long_and_hold_a_bare_quote(tmp_path):
    long = "x" * 200_000
    assert read(saved(tmp_path, f'a,b\n5" nail,{long}\n'), Csv()) == [{"a": '5" nail', "b": long}]


@pytest.mark.parametrize("bad_row", ["", "x;;;;;;\n"])
def test_types_convert_cells_and_leave_empty_ones_none(tmp_path, bad_row):
    types = {"i": int, "f": float, "d": Decimal, "b": bool, "t": datetime, "u": str.upper}
    text = f"i;f;d;b;t;u;s\n1;2,5;0,10;FALSE;2024-01-02 03:04;a;007\n{bad_row};;;;;;x\n"
    [batch] = batches_of(saved(tmp_path, text), Csv(types=types, decimal=","))
    values = [1, 2.5, Decimal("0.10"), False, datetime(2024, 1, 2, 3, 4), "A", "007"]
    expected = [dict(zip([*types, "s"], values, strict=True)), dict.fromkeys(types) | {"s": "x"}]
    assert repr([each for each in batch.records() if isinstance(each, dict)]) == repr(expected)
    assert batch.arrow().to_pylist() == expected
    assert [bad.raw for bad in batch.bad_records().values()] == bad_row.split()


def test_a_batch_keeps_its_types_when_it_has_no_values(tmp_path):
    [batch] = batches_of(saved(tmp_path, "a,b\n1,2,3\n"), Csv(types={"a": int}))
    assert batch.arrow().schema == pa.schema({"a": pa.int64(), "b": pa.string()})


def test_stray_bytes_pass_through_csv(tmp_path):
    data, stats = b"a,b\xe9\n1,na\xefve\n", ReadStats()
    [batch] = batches_of(saved(tmp_path, data), Csv(), stats=stats)
    assert (stats.stray_bytes.count, stats.stray_bytes.first_offset) == (2, 3)
    assert list(map(restore, batch.arrow()[1].to_pylist())) == ["na\udcefve"] and stats.escaped
    write(tmp_path / "out", Csv(), [(None, row) for row in batch.records()])
    assert files_in(tmp_path / "out") == {"part-00000.csv": data}
    assert read(tmp_path / "out", Csv(encoding="cp1252")) == [{"a": "1", "bé": "naïve"}]


@given(
    rows=st.lists(st.lists(st.text("=+@'(a,;\"\r\n é", max_size=4), min_size=2, max_size=2)),
    width=st.integers(1, 2),
    header=st.booleans(),
)
def test_any_text_is_read_back_unchanged(tmp_path_factory, rows, width, header):
    folder, format = tmp_path_factory.mktemp("out"), Csv(encoding="utf-16", header=header)
    rows = [row[:width] for row in rows]
    write(folder, format, [(None, dict(zip("ab", row, strict=False))) for row in rows], step=2)
    assert [list(row.values()) for row in read(folder, format.reader())] == rows


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("cells", [["", "x", ""], [" ", "a;b", "a|b"], [","], ["\nx"], ['"']])
@pytest.mark.parametrize("names", ["a", "ab"])
def test_empty_and_lone_cells_are_read_back_with_no_separator_given(tmp_path, names, cells, header):
    rows = [dict.fromkeys(names, cell) for cell in cells]
    write(tmp_path, Csv(header=header), [(None, row) for row in rows])
    assert read(tmp_path, Csv(header=header, columns=list(names)), 4) == rows


def test_a_cell_that_a_spreadsheet_would_run_stays_text(tmp_path):
    formulas = ["=1+1", " =A1", "@SUM(A1)", "+cmd|' /C calc'!A0", "-HYPERLINK(A1)", "'=1"]
    harmless = ["-5", "+49 170", "@ada hi (again)!", "=", "a=b", "'tis"]
    rows = [{"=x": cell} for cell in formulas + harmless]
    for name, format in {"on": Csv(), "off": Csv(guard_formulas=False)}.items():
        write(tmp_path / name, format, [(None, row) for row in rows])
        assert read(tmp_path / name, format) == rows
    with (tmp_path / "on/part-00000.csv").open() as file:
        cells = [cell for [cell] in csv.reader(file)]
    assert cells == [*(f"'{cell}" for cell in ["=x", *formulas]), *harmless]
    assert (tmp_path / "off/part-00000.csv").read_text().startswith("=x\n=1+1\n")


def test_cells_are_written_as_text(tmp_path):
    row = {"f": 2.5, "n": None, "d": date(2024, 1, 2), "l": [1.5, "a"], "s": "1.0"}
    write(tmp_path, Csv(decimal=","), [(("a", 1), row), ("k", {"s": "x", "f": Decimal("1.0")})])
    assert (tmp_path / "part-00000.csv").read_text().split("\n") == [
        "key;f;n;d;l;s",
        '"[""a"", 1]";2,5;;2024-01-02;"[1.5, ""a""]";1.0',
        "k;1,0;;;;x",
        "",
    ]


def test_a_field_beyond_the_columns_is_never_dropped(tmp_path):
    pairs = [(None, {"a": 1}), (None, {"a": 2, "b": 3})]
    with pytest.raises(UnwritableRecord, match=r"\{'a': 2, 'b': 3\}.*'b' is not among.*columns="):
        write(tmp_path / "bad", Csv(columns=["a"]), pairs)
    write(tmp_path / "good", Csv(columns=["b", "a"]), pairs)
    assert files_in(tmp_path / "good") == {"part-00000.csv": b"b,a\n,1\n3,2\n"}


@pytest.mark.parametrize("size", [None, 1, 7, 20])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("header", ["id,name\n", '"id","name"\r\n', "id, name\n", "id,name,\n"])
def test_files_that_were_joined_with_their_headers_give_only_their_rows(
    tmp_path, header, mark, size
):
    end = "," * header.endswith(",\n") + "\n"
    path = saved(tmp_path, "".join(mark + header + rows for rows in (f"1,é{end}", "", f"2,b{end}")))
    assert read(path, Csv(), size) == CLEAN
    assert places_of(path, Csv(), size) == [f"{path}, line 2", f"{path}, line 5"]
    batches = batches_of(path, Csv(types={"id": int}), size)
    assert [n for batch in batches for n in batch.arrow()["id"].to_pylist()] == [1, 2]


@pytest.mark.parametrize("step", [1, 100])
@pytest.mark.parametrize("names", [["a", "b"], ["=A1", "b c"]])
def test_a_written_row_that_equals_its_header_is_read_back(tmp_path, names, step):
    rows = [dict.fromkeys(names, "x"), {name: name for name in names}] * 2
    write(tmp_path / "out", Csv(), [(None, row) for row in rows], step)
    [stored] = files_in(tmp_path / "out").values()
    assert read(tmp_path / "out", Csv()) == rows
    assert read(saved(tmp_path, stored * 2, "joined"), Csv()) == rows * 2


@pytest.mark.parametrize(
    ("name", "text", "format", "rows"),
    [
        ("part-00000.csv", "a,b\na,b\n", Csv(), [{"a": "a", "b": "b"}]),
        ("in", "word\nword\n", Csv(), [{"word": "word"}]),
        ("in", "a,b\na,b\n", Csv(header=False), [{0: "a", 1: "b"}] * 2),
        ("in", 'a,b\n"\na,b\n",b\n', Csv(), [{"a": "\na,b\n", "b": "b"}]),
    ],
)
def test_a_row_that_only_looks_like_the_header_is_kept(tmp_path, name, text, format, rows):
    assert read(saved(tmp_path, text, name), format) == rows
