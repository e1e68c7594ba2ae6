"""Quotes that are plain text: `quote=`, and what the default does with a stray one."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from howdah_common.errors import UsageError
from howdah_engine.formats import BadRecord, Csv
from howdah_engine.formats.base import BATCH_RECORDS
from howdah_engine.formats.csv import reader
from howdah_engine.formats.errors import BadInput, UnwritableRecord
from howdah_engine.job import Job, batch
from tests.engine.formats.helpers import batches_of, files_in, places_of, read, saved, write
from tests.engine.running import SPLIT_SIZE, fail, run

TITLES = ['"Round Noon', "Plain", 'The Big 12"', "Last"]
SIZES = [None, 1, 7, 20]


@pytest.fixture(params=["arrow", "python"], autouse=True)
def parser(request, monkeypatch):
    if request.param == "arrow":
        monkeypatch.setattr(reader, "_WORTH_ARROW_BYTES", 0)


def table(titles, layout="{n}\t{title}", end="\n"):
    rows = [layout.format(n=n, title=title) for n, title in enumerate(titles)]
    return end.join([layout.format(n="n", title="title"), *rows, ""])


def titles_in(records):
    return [None if isinstance(each, BadRecord) else each["title"] for each in records]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("layout", ["{n}\t{title}", "{title}\t{n}\tx", "{n}|{title}", "{title}"])
def test_a_quote_that_swallows_whole_rows_is_ambiguous(tmp_path, layout, end, size):
    path = saved(tmp_path, table(TITLES, layout, end), "films.tsv")
    records = read(path, Csv(), size)
    assert titles_in(records) == [None, *TITLES[1:]]
    assert "quote=None" in records[0].message and "quote='\"'" in records[0].message
    assert places_of(path, Csv(), size) == [f"{path}, line {line}" for line in (2, 3, 4, 5)]
    assert titles_in(read(path, Csv(quote=None), size)) == TITLES
    assert len(read(path, Csv(quote='"'), size)) == 2


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("layout", ["{n}\t{title}", "{n},{title}"])
@pytest.mark.parametrize("later", ['The "Big" One', "Never closed"])
def test_a_stray_quote_spoils_only_its_own_row(tmp_path, layout, later, size):
    titles = ["First", '"Round Noon', "A", "B", "C", later, "Last"]
    records = read(saved(tmp_path, table(titles, layout)), Csv(), size)
    assert titles_in(records) == ["First", None, *titles[2:]]
    assert "quote=None" in records[1].message


@pytest.mark.parametrize("size", [1000, 9])
@pytest.mark.parametrize(
    "mapper", [lambda row: (row["title"], None), batch(lambda rows: (rows["title"], None))]
)
def test_a_job_fails_naming_quote_or_skips_one_row(tmp_path, mapper, size):
    text, conf = table(TITLES), {SPLIT_SIZE: size}
    failure = fail(tmp_path, Job(mapper, input_format=Csv()), text, conf)
    assert "quote=" in failure.message and failure.culprit.place.endswith("line 2")
    assert run(tmp_path, Job(mapper, input_format=Csv(quote=None)), text, conf).records() == TITLES
    done = run(tmp_path, Job(mapper, input_format=Csv(), skip_bad_records=1), text, conf)
    assert done.records() == TITLES[1:]
    [skipped] = [data for name, data in done.files().items() if name.startswith("_skipped")]
    assert json.loads(skipped)["record"] == repr('0\t"Round Noon')


def test_a_header_that_swallows_rows_is_ambiguous(tmp_path):
    path = saved(tmp_path, 'n\t"title\n1\tPlain\n2\t12"\n3\tLast\n')
    with pytest.raises(BadInput, match=r"ambiguous.*quote=None"):
        read(path, Csv())
    assert len(read(path, Csv(quote=None))) == 3


def test_the_rows_below_a_stray_quote_come_in_batches(tmp_path):
    path = saved(tmp_path, table(['"Round Noon', *["Plain"] * 10_000]))
    sizes = [len(each) for each in batches_of(path, Csv(), batch_bytes=1000)]
    assert sum(sizes) == 10_001 and max(sizes) <= BATCH_RECORDS


def test_a_field_whose_lines_are_no_rows_is_read(tmp_path):
    path = saved(tmp_path, table(['"Dear Ada,\n\nthanks\tagain\nBob"', '"a\tb"', "Last"]))
    assert titles_in(read(path, Csv())) == ["Dear Ada,\n\nthanks\tagain\nBob", "a\tb", "Last"]


def test_a_part_that_howdah_wrote_is_never_ambiguous(tmp_path):
    rows = [{"n": "0", "title": "Round Noon\n1\tPlain\n2\tThe Big 12"}]
    stored = b'n\ttitle\n0\t"Round Noon\n1\tPlain\n2\tThe Big 12"\n'
    write(tmp_path / "out", Csv("\t"), [(None, row) for row in rows])
    assert files_in(tmp_path / "out") == {"part-00000.csv": stored}
    assert read(tmp_path / "out", Csv(), 5) == read(tmp_path / "out", Csv("\t")) == rows
    assert read(saved(tmp_path, gzip.compress(stored), "part-m-00001.csv.gz"), Csv()) == rows
    assert read(saved(tmp_path, stored, "renamed"), Csv("\t").reader()) == rows


@settings(max_examples=60)
@given(
    quote=st.sampled_from(["auto", None, "'", "^"]),
    body=st.lists(st.sampled_from([*'""\'^\t\t\n\n\ra', "a\tb\n"]), max_size=25),
    size=st.integers(1, 20),
)
def test_any_quoting_gives_one_result_at_every_size(tmp_path, monkeypatch, quote, body, size):
    path = saved(tmp_path, "a\tb\n" + "".join(body))

    def result(*args, **options):
        try:
            return read(path, Csv(quote=quote), *args, **options)
        except BadInput as error:
            return str(error)

    with monkeypatch.context() as patch:
        patch.setattr(reader, "_WORTH_ARROW_BYTES", 1 << 30)
        whole = result()
    assert result() == result(size, batch_bytes=size) == whole


@pytest.mark.parametrize("quote", ["'", "^", "]", "\\"])
def test_another_quote_is_written_and_read(tmp_path, quote):
    rows = [{"a": cell, "b": cell} for cell in ["x,y", "x\ny", f"{quote}x", '"x', ""]]
    write(tmp_path, Csv(quote=quote), [(None, row) for row in rows])
    assert f"\n{quote}x,y{quote}," in (tmp_path / "part-00000.csv").read_text()
    assert read(tmp_path, Csv(quote=quote), 6) == rows


def test_with_no_quote_cells_are_written_as_they_are(tmp_path):
    pairs = [(None, {"n": n, "title": title}) for n, title in enumerate(TITLES)]
    write(tmp_path, Csv("\t", quote=None), pairs)
    assert files_in(tmp_path) == {"part-00000.csv": table(TITLES).encode()}


@pytest.mark.parametrize("cell", ["a\tb", "a\nb", "a\rb", None])
def test_what_needs_a_quote_is_not_written_without_one(tmp_path, cell):
    with pytest.raises(UnwritableRecord, match="quote=None"):
        write(tmp_path, Csv("\t", quote=None), [(None, {"a": cell, "b": None})])


@pytest.mark.parametrize("quote", ["", '""', ",", "\n", "é", False])
def test_a_quote_that_cannot_be_one_is_refused(quote):
    with pytest.raises(UsageError, match="quote="):
        Csv(quote=quote)
