"""Whole jobs, compiled and not. All that a user can see of them must be the same."""

import csv
import json
import re
from collections import defaultdict
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.everyday import everyday_jobs
from benchmarks.everyday.generators import GENERATORS
from howdah import Csv, Job, JsonLines, KeyValue, Pairs, Parquet, Text, task
from howdah_engine.protocol.counters import is_standard
from howdah_engine.protocol.messages import Kind
from howdah_engine.runtime.failures import Call
from tests.engine.running import SORT_MB, Run

ALWAYS = {"howdah.compile.min.bytes": 0}
COUNTED = ["MAP_INPUT_RECORDS", "MAP_OUTPUT_RECORDS", "SKIPPED_RECORDS", "REDUCE_OUTPUT_RECORDS"]
LINES = "".join(f"k{n % 7} {'x' if n % 50 == 49 else n}\n" for n in range(400))


def seen_of(run):
    if failure := run.failure:
        culprit = failure.culprit
        blamed = culprit and (culprit.place, culprit.record, culprit.position)
        replay = culprit and culprit.replay and repr(Call.unpack(culprit.replay))
        return failure.message, failure.traceback, failure.skippable, blamed, replay
    counts = {n: v for n, v in run.counters.items() if n in COUNTED or not is_standard(n)}
    others = {name: data for name, data in run.files().items() if name.startswith("_")}
    return repr(run.records()), others, counts


def both(tmp_path, job, source, conf=ALWAYS):
    """Run a job both ways, and return the run that may compile."""
    if not isinstance(source, list):
        (path := tmp_path / "in.txt").write_bytes(source.encode(errors="surrogateescape"))
        source = [path]
    plain = Run(tmp_path, job, source, {**conf, "howdah.compile": "false"}).run()
    compiled = Run(tmp_path, job, source, conf).run()
    assert seen_of(compiled) == seen_of(plain)
    assert not plain.counters["COMPILED_MAPS"]
    return compiled


@pytest.fixture(scope="module", params=[0, 0.05], ids=["clean", "dirty"])
def dirt(request):
    return request.param


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, dirt):
    folders = {name: tmp_path_factory.mktemp(name) for name in GENERATORS}
    for name, make in GENERATORS.items():
        make(folders[name], 600, dirt)
    return folders


@pytest.mark.parametrize("each", everyday_jobs(), ids=lambda each: each.name)
def test_everyday_jobs_give_the_same(tmp_path, inputs, dirt, each, monkeypatch):
    """A reducer may fail on what a dirty record gave it, and must then fail alike."""
    monkeypatch.setattr(each.job, "skip_bad_records", 1000)
    compiled = both(tmp_path, each.job, [inputs[each.input]])
    assert dirt or (compiled.records() and not compiled.counters["SKIPPED_RECORDS"])


def numbers(line):
    key, number = line.split()
    task.count("lines")
    yield key, 0
    yield key, int(number)
    task.count(key, 2)


def forgiving(line):
    key, number = line.split()
    try:
        yield key, int(number)
    except ValueError as error:
        task.count("bad")
        task.write("rejects", line, str(error))
        yield key, [None]


def bad_key(line):
    yield (line.split() if line == "k3 353" else line), 1


def bad_pair(line):
    return (line, 1, 2) if line == "k3 353" else [(line, 1)]


def unpicklable(line):
    yield line, re.match("k3 353", line)


def many_counters(line):
    task.count(line)


def bad_counter(line):
    task.count("" if line == "k3 353" else "fine")


def leaving(line):
    if line == "k3 353":
        raise SystemExit
    yield line, 1


def long_row(line):
    for number in range(70_000 if line == "k3 353" else 1):
        yield number % 2, number


@pytest.mark.parametrize("reducers", [0, 1])
@pytest.mark.parametrize(
    ("mapper", "skips"),
    [
        *[(numbers, skips) for skips in (0, 3, 100)],
        *[(each, 0) for each in (forgiving, bad_key, bad_pair, unpicklable, long_row)],
        *[(each, 5) for each in (many_counters, bad_counter, leaving)],
    ],
)
def test_odd_rows_fail_or_take_their_places_as_in_python(tmp_path, mapper, skips, reducers):
    options = {"skip_bad_records": skips, "outputs": {"rejects": Text()}, "output_format": Pairs()}
    run = both(tmp_path, Job(mapper, reducers=reducers, **options), LINES, {**ALWAYS, SORT_MB: 16})
    assert run.failure or run.counters["COMPILED_MAPS"]


@pytest.mark.parametrize(
    "format",
    [Text(), Text("latin-1"), Text(errors="replace"), Text(line_end="b"), KeyValue(" ")],
    ids=lambda _: "",
)
def test_lines_are_read_alike(tmp_path, format):
    text = "a b\r\n\n é\udcff b\rc \U0010ff80\x85d\n" if type(format) is Text else "a b c\nd\n"
    job = Job(lambda line: (line[0:1], len(line)), input_format=format, output_format=Pairs())
    assert both(tmp_path, job, text * 5).counters["COMPILED_MAPS"]


@pytest.mark.parametrize("skips", [0, 100])
def test_json_lines_that_arrow_would_misread(tmp_path, skips):
    def mapper(event):
        yield event.get("a", "missing"), event["b"]

    odd = [
        '{"a": null, "b": 2}',
        "",
        '{"b": 2.0}',
        '{"a": 1}',
        '{"a": {"b": 1}',
        "[]",
        '{"b": Inf}',
    ]
    lines = [json.dumps({"a": n, "b": n / 4, "c": [n]}) for n in range(300)]
    lines[100:250:22] = odd
    lines[5:7] = '{"b": NaN}', '{"b": 7}'
    job = Job(mapper, input_format=JsonLines(), output_format=Pairs(), skip_bad_records=skips)
    run = both(tmp_path, job, "\n".join(lines))
    assert run.counters["COMPILED_MAPS"] if skips else run.failure


@pytest.mark.parametrize(
    "unread", [*("[" * n + "]" * n for n in (1000, 20_000)), "9" * 5000], ids=len
)
def test_json_that_python_refuses_is_bad_even_in_a_field_that_nothing_reads(tmp_path, unread):
    lines = ['{"a": 1}'] * 300
    lines[101] = f'{{"a": 2, "x": {unread}}}'
    job = Job(lambda event: (event["a"], 1), input_format=JsonLines(), skip_bad_records=1)
    assert both(tmp_path, job, "\n".join(lines)).counters["COMPILED_MAPS"]


def ratio(row):
    return row["name"], row["n"] / (row["n"] % 100) if "folder" in row else None


def in_python(row):
    return id(0) and ratio(row)


@pytest.mark.parametrize("skips", [0, 100])
@pytest.mark.parametrize("mapper", [ratio, in_python])
@pytest.mark.parametrize("format", [Parquet(), Csv(types={"n": int, "day": date, "x": float})])
def test_a_report_shows_the_columns_that_the_mapper_never_read(tmp_path, format, mapper, skips):
    rows = [{"name": f"é{n}", "day": date(2024, 1, 5), "n": n, "x": 0.5} for n in range(1, 500)]
    rows[150] |= {"day": None, "x": None, "n": None}
    (folder := tmp_path / "table/folder=1").mkdir(parents=True)
    if isinstance(format, Parquet):
        pq.write_table(pa.Table.from_pylist(rows), folder / "t.parquet", row_group_size=120)
    else:
        with open(folder / "t.csv", "w") as file:
            csv.writer(file).writerows([rows[0], *map(dict.values, rows)])
    job = Job(mapper, input_format=format, output_format=Pairs(), skip_bad_records=skips)
    run = both(tmp_path, job, [folder.parent])
    assert "'x': 0.5" in (run.outcomes[-1].last_skipped or run.failure).culprit.record
    assert run.counters["COMPILED_MAPS"] == (skips and mapper is ratio)


def test_a_bad_cell_makes_a_bad_row_even_if_nothing_reads_it(tmp_path):
    text = "a,b\n" + "".join(f"{n},{'0x1f' if n == 700 else n}\n" for n in range(1000))
    job = Job(lambda row: (row["a"], 1), input_format=Csv(types={"b": int}))
    assert "0x1f" in both(tmp_path, job, text).failure.message


def test_parquets_types_reach_the_mapper_as_in_python(tmp_path):
    moment = datetime(2024, 1, 5, 9, 30)
    columns = {
        "small": pa.array([1, None], pa.int8()),
        "large": pa.array([2**64 - 1, 0], pa.uint64()),
        "single": pa.array([0.1, float("nan")], pa.float32()),
        "money": pa.array([Decimal("1.10"), None]),
        "nanos": pa.array([moment, None], pa.timestamp("ns")),
        "utc": pa.array([None, moment.replace(tzinfo=UTC)], pa.timestamp("ms", "UTC")),
        "zoned": pa.array([moment, moment], pa.timestamp("us", "+02:00")),
        "coded": pa.array(["a", None]).dictionary_encode(),
        "lists": pa.array([[[1.5], None, []], None]),
        "struct": pa.array([{"a": None, "b": b"x"}, None]),
        "inner nanos": pa.array([[moment], []], pa.list_(pa.timestamp("ns"))),
        "inner": pa.array([[{"a": True}], []]),
        "map": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int64())),
    }
    pq.write_table(pa.table(columns), path := tmp_path / "t.parquet")
    job = Job(lambda row: (repr(row), row["utc"] and row["utc"].hour), input_format=Parquet())
    assert both(tmp_path, job, [path]).counters["COMPILED_MAPS"]


@pytest.mark.parametrize(
    "mapper",
    [
        lambda line: (line, [line.split()] * 2),
        lambda line: (line, [json.loads(text) for text in (line[:0] + "[]", "[]")]),
        lambda line: (line, dict(enumerate([line.split()] * 2))),
    ],
)
def test_a_reducer_that_changes_a_list_sees_which_others_are_the_same(tmp_path, mapper):
    def reducer(key, values):
        for value in values:
            value[0].append(key)
            yield key, value

    assert both(tmp_path, Job(mapper, reducer, output_format=Pairs()), LINES).records()


def test_a_sum_of_floats_does_not_depend_on_where_batches_end(tmp_path):
    def mapper(line):
        for n in range(100):
            yield n % 3, (len(line) + n) / 7

    assert both(tmp_path, Job(mapper, sum), "abc\nd\n" * 2000).counters["COMPILED_MAPS"]


def test_a_loop_that_multiplies_its_input_takes_fewer_rows_at_a_time(tmp_path):
    def mapper(line):
        for word in line.split():
            yield word, line

    job, text = Job(mapper, min), f"{'a b ' * 60}\n" * 200
    run = both(tmp_path, job, text, {**ALWAYS, SORT_MB: 1})
    assert run.counters["COMPILED_MAPS"]


SEEN = defaultdict(int)


def remembering(line):
    yield line, SEEN[line]


def mostly_odd(line):
    try:
        yield int(line), 1
    except ValueError:
        yield 0, 1


@pytest.mark.parametrize(
    ("mapper", "reason"),
    [
        (remembering, "is not made of only plain values, lists, sets and dicts: yield line, SEEN"),
        (mostly_odd, "too much of it needs Python: yield int(line), 1"),
    ],
)
def test_the_log_names_the_line_that_kept_a_mapper_in_python(tmp_path, capsys, mapper, reason):
    run = both(tmp_path, Job(mapper, sum), LINES * 5, {"howdah.compile.min.bytes": 1})
    assert not run.counters["COMPILED_MAPS"]
    assert re.search(rf"test_jobs.py, line \d+: .*{re.escape(reason)}", capsys.readouterr().err)


def test_a_tiny_input_or_a_careful_attempt_compiles_nothing(tmp_path):
    job = Job(lambda line: (line, 1), sum)
    assert not both(tmp_path, job, LINES, {}).counters["COMPILED_MAPS"]
    run = Run(tmp_path, job, LINES, ALWAYS)
    run.attempt(Kind.PLAN)
    assert "COMPILED_MAPS" not in run.attempt(Kind.MAP, careful=True).counters
    assert run.attempt(Kind.MAP).counters["COMPILED_MAPS"] == 1
