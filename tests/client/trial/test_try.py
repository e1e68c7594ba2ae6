"""`howdah try`, from its arguments to what it prints."""

import bz2
import gzip
import os
import random
import re
import signal
import tempfile
import textwrap

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from howdah import JobFailed
from howdah.__main__ import run
from howdah.trial.comparing import written
from howdah.trial.runs import Run
from howdah_common.errors import UsageError
from howdah_common.sizes import parse_size
from tests import commandline

WORDS = "lambda line: [(word, 1) for word in line.split()]"
LINES = 300_000  # Of 64 bytes each, which is more than a trial ever runs whole.


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "numbers.txt"
    path.write_text("".join(f"{number:063}\n" for number in range(LINES)))
    return str(path)


@pytest.fixture
def trial(tmp_path, monkeypatch, capsys, write):
    """Tries `Job(arguments)`, and gives what was printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HOWDAH_CLUSTER", raising=False)
    write({"in.txt": "a b\nb 1\nb 2\nb 9\nb 4\n"})
    on_term = signal.getsignal(signal.SIGTERM)

    def trial(arguments, *args, code=0, above=""):
        source = f"from howdah import *\n{textwrap.dedent(above)}\njob = Job({arguments})\n"
        write({"job.py": source})
        assert run(["try", "job.py", *(args or ["in.txt"])]) == code
        return capsys.readouterr().out

    yield trial
    signal.signal(signal.SIGTERM, on_term)


def size_of(label, told):
    return parse_size(re.search(rf"{label} +about (.*)", told)[1])


def test_it_shows_results_and_prints_and_leaves_nothing(write, tmp_path):
    job = """
        from howdah import Job

        def mapper(line):
            print("saw", line, "\\x1b")
            yield line, 1

        job = Job(mapper=mapper, reducer=sum)
    """
    write({"job.py": job, "in.txt": "a\nb\nb\n", "tmp/.keep": ""})
    told = commandline.howdah("try", "job.py", "in.txt", cwd=tmp_path, TMPDIR=tmp_path / "tmp")
    assert told.stdout.startswith(
        "First results\n  key  value\n  a    1\n  b    2\n\n"
        "Printed\n  saw a \\x1b\n  saw b \\x1b\n  saw b \\x1b\n\n"
        "Tried job on all of its input: 3 records\n"
    )
    assert re.search(r"Python +The mapper runs in Python. job.py, line 5", told.stdout)
    assert size_of("Output", told.stdout) == 8 and not told.stderr
    assert sorted(path.name for path in tmp_path.rglob("*")) == [".keep", "in.txt", "job.py", "tmp"]


def test_the_sample_is_from_all_over_and_sizes_are_forecast(trial, large):
    told = trial("mapper=lambda line: (int(line) // 30_000, 1), reducer=sum", large)
    assert re.findall(r"^  (\d) ", told, re.M) == list("0123456789")
    assert size_of("Output", told) < 200 and "Hot key" not in told and "Compiled The mapper" in told
    told = trial("mapper=lambda line: (line, None), total_order=True", large)
    assert 0.9 < size_of("Output", told) / (64 * LINES) < 1.1 and "2 reduces" in told
    assert "Differs" not in told


def test_a_record_that_fails_is_reported_with_its_place(trial, large, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(JobFailed, match="ZeroDivisionError") as failed:
        trial("mapper=lambda line: (1, 1 / (int(line) < 280_000))", large)
    line, record = re.search(r"txt, line (\d+)\nRecord: +'(\d+)'", str(failed.value)).groups()
    assert int(line) == int(record) + 1 > 280_000
    assert sorted(os.listdir()) == ["in.txt", "job.py"]


def test_more_bad_records_than_the_job_may_skip_are_a_problem(trial, large):
    job = "mapper=lambda line: (1, 1 / (int(line) % 100)), reducer=max, skip_bad_records=10_000"
    assert "more than skip_bad_records=10000" in trial(job, *[large] * 20, code=1)
    assert "Skipped" in trial(job, large)


@pytest.mark.parametrize(
    ("combiner", "reducer", "code"),
    [
        ("mean(values)", "mean(values)", 1),
        ("len(list(values))", "len(list(values))", 1),
        ("[sum(values)]", "sum(value[0] for value in values)", 1),
        ("sum(values)", "f'{sum(values)}'", 0),
        ("max(values)", "max(values)", 0),
    ],
)
def test_a_combiner_that_changes_the_answer_is_a_problem(trial, write, combiner, reducer, code):
    write({"in.txt": "".join(f"{n * n / 7}\n" for n in range(40))})
    told = trial(
        f"mapper=lambda line: ('k', float(line)), combiner=lambda key, values: (key, {combiner}), "
        f"reducer=lambda key, values: (key, {reducer})",
        above="from statistics import mean",
        code=code,
    )
    assert ("The combiner changes the answer" in told) == bool(code)


@pytest.mark.parametrize("reducer", ["None", "max"])
@pytest.mark.parametrize(("value", "differs"), [("uuid.uuid4().hex", True), ("math.nan", False)])
def test_a_mapper_whose_runs_differ_is_named(trial, reducer, value, differs):
    told = trial(f"lambda line: (line, {value}), reducer={reducer}", above="import math, uuid")
    assert ("Two runs of the mapper differ: ('a b', " in told) == differs == ("Differs" in told)


def test_a_hot_key_is_named(trial, write):
    write({"in.txt": "".join(f"the w{n}\n" for n in range(50))})
    told = trial(f"{WORDS}, lambda key, values: (key, sorted(values))")
    assert "'the' has 50% of the pairs. One key is never shared" in told


@pytest.mark.parametrize("kind", ["Csv", "JsonLines", "Parquet"])
@pytest.mark.parametrize(
    "mapper", ["lambda row: (row['day'], row['n'])", "batch(lambda rows: (rows['day'], rows['n']))"]
)
def test_tables_are_read_as_the_job_would_read_them(trial, write, kind, mapper):
    numbers = range(3000)
    write({"in/day=x/a.gz": gzip.compress("".join(f'{{"n": {n}}}\n' for n in numbers).encode())})
    if kind != "JsonLines":
        os.remove("in/day=x/a.gz")
        write({"in/day=x/a": "n,note\n" + "".join(f'{n},"two\nlines"\n' for n in numbers)})
    if kind == "Parquet":
        pq.write_table(pa.table({"n": numbers}), "in/day=x/a", row_group_size=500)
    format = "Csv(types={'n': int})" if kind == "Csv" else f"{kind}()"
    # With a combiner, the maps part the records within batches.
    told = trial(f"{mapper}, sum, combiner=sum, input_format={format}", "in")
    assert f"  x    {sum(numbers)}\n" in told and "all of its input: 3,000 records" in told


def test_inputs_with_no_records_no_files_or_no_end(trial, write):
    write({"empty/a": ""})
    assert "There are none." in trial(WORDS, "empty")
    above = """
        import itertools
        class Numbers(Generated):
            def generate(self, part):
                return itertools.count() if task.params else range(3)
    """
    assert "all of its input: 6 records" in trial("input_format=Numbers(2)", "--", above=above)
    assert "Forecast none" in trial("input_format=Numbers(2)", "--param=endless=1", above=above)
    with pytest.raises(UsageError, match=r"out does not exist.* A trial takes no output"):
        trial(WORDS, "in.txt", "out")


@pytest.mark.parametrize("name", ["a.gz", "a.bz2"])
def test_a_compressed_file_is_sampled_all_over_or_with_a_warning(trial, write, name):
    dice = random.Random(1)
    text = "".join(f"{n // 2000} {dice.randbytes(80).hex()}\n" for n in range(16_000)).encode()
    write({name: {"a.gz": gzip, "a.bz2": bz2}[name].compress(text, 1)})
    mapper = "lambda line: (time.sleep(1e-4) or line[0], line)"  # It is too slow to run whole.
    told = trial(f"{mapper}, reducers=1", name, above="import time")
    assert 0.7 < size_of("Output", told) / len(text) < 1.4
    assert ("from 1 place" in told) == ("only at their starts" in told) == (name == "a.gz")


def test_a_mapper_with_a_batch_size_gets_full_batches(trial, large):
    above = """
        import time
        @batch(size=50)
        def model(lines):
            time.sleep(0.1)
            assert len(lines) == 50
    """
    told = trial("model", large, "-D", "mapreduce.job.running.map.limit=1", above=above)
    assert re.search(r"on [1-3][05]0 records", told) and "on 1 slot\n" in told


def test_floats_that_only_round_differently_are_the_same_answer():
    def run(*values):
        return Run(None, output={("reduce", 0): [(["k"] * len(values), list(values))]})

    halfway = 123.45 / 256  # Its tenth digit is a 5, and its last.
    assert not written(run(halfway * (1 - 1e-15), 1e-17), run(0.0, halfway * (1 + 1e-15)))
    assert written(run(1.0, 2.0), run(2.0, 1.001)) == "('k', 1.0), and then ('k', 1.001)"
    assert written(run(1.0), run()) == "('k', 1.0), and then nothing"


JOIN = """
    def visit(line):
        return int(line) % 500 if int(line) % 3 else 7, line

    def name_visits(key, users, visits):
        return [(users[0]["name"], visit) for visit in visits]

    def main(cluster, args):
        users = Input("users.csv", Csv(types={"id": eval(args[1])}), key="id")
        inputs = {"users": users, "visits": Input(args[0], mapper=visit)}
        cluster.run(Job(reducer=name_visits), inputs, "named", overwrite=True)
        firsts = Job(lambda line: (line.split()[0], 1), sum, name="count")
        print(cluster.run(firsts, "named/part-*", "out").head(1))
"""


def test_with_main_a_join_and_the_jobs_after_it_are_tried(trial, large, write):
    users = "id,name\n" + "".join(f"{n},user{n:03}\n" for n in range(500))
    write({"users.csv": users, "named/_SUCCESS": ""})
    join, count = trial("", "--main", large, "int", above=JOIN).split("\nFirst results")
    # The small input is read whole, so that each visit finds its user.
    assert 0.9 < size_of("Output", join) / (72 * LINES) < 1.1
    assert 1 < size_of("Shuffle", join) / (63 * LINES) < 1.5
    assert re.search(r"Hot key +7 has 3\d%", join)
    assert "what an earlier job made of its sample" in count and "Time" not in count
    assert "['user000" in count
    assert sorted(os.listdir()) == ["in.txt", "job.py", "named", "users.csv"]
    assert os.listdir("named") == ["_SUCCESS"]
    with pytest.raises(JobFailed, match="cannot be joined"):
        trial("", "--main", large, "str", above=JOIN)


def test_a_driver_can_neither_remove_files_through_the_cluster_nor_hide_a_problem(trial):
    above = "def main(cluster, args): cluster.fs.exists('in.txt') and cluster.fs.rm('in.txt')"
    with pytest.raises(UsageError, match=r"has no cluster\.fs\.rm"):
        trial("", "--main", above=above)
    assert os.path.exists("in.txt")
    above = """
        def main(cluster, args):
            count = lambda key, values: (key, len(list(values)))
            job = Job(lambda n: (0, n), count, combiner=count)
            cluster.run(job, list(range(40)), cluster.temp())
            raise SystemExit
    """
    assert "The combiner changes the answer" in trial("", "--main", above=above, code=1)


def test_a_drivers_main_is_not_called_unasked(trial):
    above = f"words = Job({WORDS}, sum)\ndef main(cluster, args): open('ran', 'w')"
    with pytest.raises(UsageError, match=r"is a driver.* --job: words, job\."):
        trial("", above=above)
    assert "  b    5\n" in trial("", "in.txt", "--job", "words", above=above)
    assert not os.path.exists("ran")


def test_on_a_cluster_it_reads_the_block_store(trial, howdah_cluster, monkeypatch):
    howdah_cluster.fs.pipe("/tried/a", b"far far\n")
    before, address = howdah_cluster.fs.find("/"), howdah_cluster._session.address
    monkeypatch.setenv("HOWDAH_CLUSTER", address.url)
    monkeypatch.setenv("HOWDAH_TOKEN", address.access.token)
    assert "  far  2\n" in trial(f"{WORDS}, sum", "/tried")
    assert "  b    5\n" in trial(f"{WORDS}, sum", "file://./in.txt")
    with pytest.raises(UsageError, match="cannot read /tried"):
        trial("", "file://./in.txt", "/tried")
    above = f"""
        def main(cluster, args):
            cluster.run(Job({WORDS}, sum), args[0], "counts")
            cluster.run(Job(), "counts", args[1])
    """
    for source in "/tried", "file://./in.txt":
        assert trial("", "--main", source, "/out", above=above).count("Tried") == 2
    assert howdah_cluster.fs.find("/") == before
