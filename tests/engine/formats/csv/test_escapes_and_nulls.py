"""`escape=` and `nulls=`, which read what Spark, Hive and R write."""

from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from howdah_common.errors import UsageError
from howdah_engine.formats import Csv
from howdah_engine.formats.csv import cutting, reader
from howdah_engine.formats.errors import BadInput, UnwritableRecord
from howdah_engine.job import Job
from tests.engine.formats.csv.test_csv import complaint
from tests.engine.formats.helpers import batches_of, files_in, read, saved, write
from tests.engine.running import SPLIT_SIZE, run

AS_SPARK_WRITES = {
    r'"say \"hi\" now"': 'say "hi" now',
    r'"12\""': '12"',
    r'"\"a\",\"b\""': '"a","b"',
    r'"a,\\"': "a,\\",
    r'"\\\""': r"\"",
    '"a\\"\n2,\\"b"': 'a"\n2,"b',
    r"C:\new\\x": r"C:\new\\x",
    "ends\\": "ends\\",
    '""': "",
}


@pytest.fixture(params=["arrow", "python"], autouse=True)
def parser(request, monkeypatch):
    if request.param == "arrow":
        monkeypatch.setattr(reader, "_WORTH_ARROW_BYTES", 0)


@pytest.mark.parametrize("size", [None, 1, 9])
def test_escaped_quotes_are_read_and_written(tmp_path, size):
    text = '"a\\"",b\n' + "".join(f"{cell},{n}\n" for n, cell in enumerate(AS_SPARK_WRITES))
    rows = [{'a"': cell, "b": str(n)} for n, cell in enumerate(AS_SPARK_WRITES.values())]
    assert read(saved(tmp_path, text), Csv(escape="\\"), size) == rows
    write(tmp_path / "out", Csv(escape="\\"), [(None, row) for row in rows])
    assert files_in(tmp_path / "out") == {"part-00000.csv": text.replace('\n"",', "\n,").encode()}


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("cell", [r'"say \"hi\" now"', r'"12\""', r'"\"a\",\"b\""'])
def test_without_escape_the_error_names_it(tmp_path, cell, header):
    path = saved(tmp_path, "n,text\n" * header + f"1,{cell}\n2,a\nb\nc\n")
    assert 'escape="\\\\"' in complaint(path, Csv(header=header))


@settings(max_examples=60)
@given(
    quote=st.sampled_from(["auto", None]),
    body=st.lists(st.sampled_from([*'""\\\\,,\n\n\ra', "a,b\n", '\\"', "NA"]), max_size=25),
    size=st.integers(1, 20),
)
def test_any_text_gives_one_result_at_every_size(tmp_path, monkeypatch, quote, body, size):
    monkeypatch.setattr(cutting, "LOOK_BACK_BYTES", 8)
    path = saved(tmp_path, "a,b\n" + "".join(body))

    def result(*args, **options):
        try:
            return read(path, Csv(quote=quote, escape="\\", nulls="NA"), *args, **options)
        except BadInput as error:
            return str(error)

    with monkeypatch.context() as patch:
        patch.setattr(reader, "_WORTH_ARROW_BYTES", 1 << 30)
        whole = result()
    assert result() == result(size, batch_bytes=size) == whole


@settings(max_examples=60)
@given(data=st.data(), quote=st.sampled_from(["auto", None]))
def test_any_cells_are_read_back(tmp_path_factory, data, quote):
    cells = st.none() | st.text('\\",a' + "\n\r" * bool(quote), min_size=1, max_size=5)
    rows = data.draw(st.lists(st.fixed_dictionaries({"a": cells, "b": cells}), max_size=4))
    folder, format = tmp_path_factory.mktemp("out"), Csv(quote=quote, escape="\\", nulls=r"\N")
    write(folder, format, [(None, row) for row in rows])
    assert read(folder, format.reader(), 7) == rows


def test_with_no_quotes_the_escape_keeps_a_separator(tmp_path):
    path = saved(tmp_path, "a\\,b,\\N,c\\\\\n")
    format = Csv(header=False, quote=None, escape="\\", nulls=r"\N")
    assert read(path, format) == [{0: "a,b", 1: None, 2: "c\\"}]


def test_a_null_is_none_in_any_column(tmp_path):
    path = saved(tmp_path, 'n,x,d,u,s\nNA,\\N,NA,NA,"NA"\n1,-9,2024-01-02,a,\'=1+1\n')
    types = {"n": int, "x": float, "d": date, "u": str.upper}
    [batch] = batches_of(path, Csv(types=types, nulls=["NA", r"\N", "-9"]))
    rows = [
        dict.fromkeys("nxdus"),
        {"n": 1, "x": None, "d": date(2024, 1, 2), "u": "A", "s": "=1+1"},
    ]
    assert batch.records() == batch.arrow().to_pylist() == rows
    assert "nulls=['NA']" in complaint(path, Csv(types=types))
    assert r"nulls=['\\N']" in complaint(path, Csv(types=types, nulls="NA"))


def test_a_compiled_mapper_sees_the_nulls(tmp_path):
    job = Job(
        lambda row: (row["s"] or "none", row["n"] or 0),
        sum,
        input_format=Csv(types={"n": int}, escape="\\", nulls="NA"),
    )
    text = "s,n\n" + 'NA,1\n"a\\"",NA\n"a\\"",2\n' * 3000
    assert run(tmp_path, job, text, {SPLIT_SIZE: 40_000}).records() == ['a"\t6000', "none\t3000"]


def test_parts_that_gain_a_column_keep_their_escapes_and_nulls(tmp_path):
    format = Csv(escape="\\", nulls=r"\N")
    job = Job(lambda line: (None, {line: 'x"\n\\', "z": None}), output_format=format)
    assert run(tmp_path, job, "a\nb\n", {SPLIT_SIZE: 2}).records() == [
        {"a": 'x"\n\\', "z": None, "b": None},
        {"a": None, "z": None, "b": 'x"\n\\'},
    ]


def test_a_text_that_would_be_read_as_none_is_not_written(tmp_path):
    with pytest.raises(UnwritableRecord, match="nulls="):
        write(tmp_path, Csv(nulls="NA"), [(None, {"country": "NA"})])


@pytest.mark.parametrize("size", [None, 2])
def test_a_parts_row_of_nulls_is_a_record(tmp_path, size):
    path = saved(tmp_path, ",\n1,a\n,\n", "part-00000-5f2c-c000.csv")
    empty = {0: None, 1: None}
    assert read(path, Csv(header=False, nulls=""), size) == [empty, {0: "1", 1: "a"}, empty]


@pytest.mark.parametrize("options", [{"escape": "ab"}, {"escape": ","}, {"nulls": [None]}])
def test_what_cannot_be_one_is_refused(options):
    with pytest.raises(UsageError, match=f"{next(iter(options))}="):
        Csv(**options)
