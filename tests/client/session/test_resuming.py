"""Finished work is kept, and reused, as users of an embedded cluster see it."""

import os
import re
import shlex
import signal
import subprocess
from contextlib import contextmanager

import pytest

import howdah
from howdah import Job, JobFailed, task
from tests import commandline
from tests.commandline import HOWDAH, environment, output_lines
from tests.waiting import wait_until

ANY = "-Dhowdah.resume.keep.after.ms=0"
A_MAP_PER_FILE = "--split-size=1k"
BOOKS = {f"in/{name}": f"{name} the cat\nthe {name}\n" for name in "bcde"}
COUNTS = sorted(["the\t8", "cat\t4", *(f"{name}\t2" for name in "bcde")])
COUNT = """
    from howdah import Job, task

    def mapper(line):
        task.count("lines")
        MAP
        return [(word, 1) for word in line.split()]

    def reducer(word, counts):
        REDUCE
        yield word, sum(counts)

    job = Job(mapper=mapper, reducer=reducer, reducers=2)
"""
PIPELINE = """
    from howdah import Job, task

    def count(pair):
        task.count("lines")
        return [(word, 1) for word in pair[0].split()]

    def report(count, words):
        REDUCE
        yield count, len(list(words))

    def main(cluster, args):
        lines = cluster.run(Job(mapper=lambda line: [(line.lower(), None)]), "in", cluster.temp())
        counts = cluster.run(Job(mapper=count, reducer=sum), lines, "counts")
        swap = Job(mapper=lambda line: [tuple(line.split()[::-1])], reducer=report)
        tally = cluster.run(swap, counts, cluster.temp())
        print(counts.counters["lines"], list(tally))
"""
# A task waits here while the file exists. A child asks, by a relative path, so it is not tracked.
WAIT = "while {when} and not __import__('os').system('cd /; test -e .{gate} && sleep .1'): pass"


def code(text=COUNT, map="pass", reduce="pass"):
    return text.replace("MAP", map).replace("REDUCE", reduce)


def reused(done):
    """Maps and reduces, for each job."""
    found = re.findall(r"Reused +(\d+) of \d+ maps?(?:, (\d+) of)?", done.stderr)
    return [(int(maps), int(reduces or 0)) for maps, reduces in found]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch, write):
    monkeypatch.setenv("HOWDAH_CACHE_DIR", str(tmp_path / "cache"))
    write(BOOKS)
    return tmp_path / "cache"


def kept_files(cache):
    return sorted(cache.glob("work-*/*.*"))


def test_maps_are_reused_only_if_they_combined_as_the_reducer_needs(run, write, tmp_path):
    options = A_MAP_PER_FILE, "--resume", "-Dhowdah.compile.min.bytes=0"

    def rerun(result, output, **expected):
        write({"job.py": code().replace("sum(counts)", result)})
        return run("job.py", "in", output, *options, **expected)

    rerun("sum(counts) / 0", "other", code=1)
    assert "what the reducer folds changed" in rerun("len([*counts])", "other").stderr
    assert reused(rerun("sum(counts)", "out")) == [(4, 0)]
    assert all(sorted(output_lines(tmp_path / name)) == COUNTS for name in ("other", "out"))


def test_a_fix_to_the_reducer_runs_no_map(run, write, tmp_path, cache):
    job = "job.py", "in", "out", A_MAP_PER_FILE
    write({"job.py": code(reduce="1 / 0")})
    for setting in ([], [ANY, "-Dhowdah.resume.keep=false"]):
        assert "Kept" not in run(*job, *setting, code=1).stderr and not cache.exists()
    *_, kept, _, command = run(*job, ANY, code=1).stderr.splitlines()
    assert re.fullmatch(rf"Kept 4 finished tasks \(.*\) for 7 days, in {cache}\.", kept)

    write({"job.py": code()})
    done = run(*shlex.split(command)[2:])
    assert reused(done) == [(4, 0)] and "since the reducer changed" in done.stderr
    assert "lines = 8" in done.stderr and sorted(output_lines(tmp_path / "out")) == COUNTS

    before = [path.stat() for path in sorted((tmp_path / "out").iterdir())]
    done = run(*job, "--resume")
    assert "out is up to date" in done.stderr and "lines = 8" in done.stderr
    after = [path.stat() for path in sorted((tmp_path / "out").iterdir())]
    assert [(s.st_ino, s.st_ctime_ns, 1) for s in before] == [
        (s.st_ino, s.st_ctime_ns, s.st_nlink) for s in after
    ]
    assert "already exists" in run(*job, code=2).stderr

    write({"in/a": "the\n"})
    assert "out of date: 1 file is new" in run(*job, "--resume", code=2).stderr
    assert reused(run(*job, "--resume", "--overwrite")) == [(4, 0)]
    expected = output_lines(tmp_path / "out")
    assert "the\t9" in expected

    with (tmp_path / "out/part-00000").open("r+") as part:
        part.write("X")
    assert "already exists" in run(*job, "--resume", code=2).stderr
    assert reused(run(*job, "--resume", "--overwrite")) == [(5, 2)]
    assert output_lines(tmp_path / "out") == expected


def test_parts_of_maps_take_their_new_numbers(run, write, tmp_path):
    write(
        {"job.py": "from howdah import Job\njob = Job(mapper=lambda line: [(line.upper(), None)])"}
    )
    run("job.py", "in", "first", A_MAP_PER_FILE, "--resume")
    write({"in/a": "new\n"})
    assert reused(run("job.py", "in", "out", A_MAP_PER_FILE, "--resume")) == [(4, 0)]
    assert output_lines(tmp_path / "out") == ["NEW", *output_lines(tmp_path / "first")]


def test_keep_finished_never_satisfies_a_plain_resume(run, write, tmp_path):
    job = "job.py", "in", "out", A_MAP_PER_FILE, "-Dmapreduce.tasktracker.map.tasks.maximum=1"
    write({"job.py": code(map="assert line != 'the e'")})
    assert "Kept 3 finished tasks" in run(*job, ANY, code=1).stderr
    write({"job.py": code(map="line = line.replace('cat', 'dog')")})
    done = run(*job, "--keep-finished")
    assert "3 tasks finished under earlier code" in done.stderr
    assert {"cat\t3", "dog\t1"} < set(output_lines(tmp_path / "out"))
    assert "--keep-finished" in run(*job, "--resume", code=2).stderr
    assert reused(run(*job, "--resume", "--overwrite")) == [(1, 0)]
    assert "dog\t4" in output_lines(tmp_path / "out")


def test_keep_finished_reaches_back_only_to_the_run_that_it_fixes(run, write, tmp_path):
    job = "job.py", "in", "out", A_MAP_PER_FILE, "--overwrite"
    write({"job.py": code()})
    run(*job, "--resume")
    write({"job.py": code(map="assert line != 'the e'; line = line.upper()")})
    run(*job, "--resume", code=1)
    write({"job.py": code(map="line = line.upper()")})
    run(*job, "--keep-finished")
    assert sorted(output_lines(tmp_path / "out")) == sorted(line.upper() for line in COUNTS)


def test_a_driver_goes_on_at_the_job_that_failed(run, write, tmp_path):
    job = "job.py", A_MAP_PER_FILE
    write({"job.py": code(PIPELINE, reduce="1 / 0")})
    assert "Kept 2 finished jobs and 1 finished task" in run(*job, ANY, code=1).stderr
    write({"job.py": code(PIPELINE)})
    done = run(*job, "--resume")
    assert reused(done) == [(4, 0), (4, 1), (1, 0)] and done.stderr.count("is up to date") == 2
    assert done.stdout == "8 [('2', 4), ('4', 1), ('8', 1)]\n"
    again = run(*job, "--resume")
    assert again.stderr.count("is up to date") == 3 and again.stdout == done.stdout

    for name, counts in [("f", [(0, 0), (0, 0), (0, 0)]), ("g", [(5, 0), (5, 0), (0, 0)])]:
        write({f"in/{name}": "the\n"})
        done = run(*job, "--resume", "--overwrite")
        assert reused(done) == counts
    assert done.stdout == "10 [('10', 1), ('2', 4), ('4', 1)]\n"


@contextmanager
def started(folder, *args):
    command = [HOWDAH, "run", *args]
    options = {"cwd": folder, "env": environment(), "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_ctrl_c_keeps_what_has_finished(run, write, tmp_path):
    wait = WAIT.format(when=f"not open('{tmp_path}/reached', 'w').close()", gate=tmp_path / "gate")
    write({"job.py": code(reduce=wait), "gate": ""})
    job = "job.py", "in", "out", A_MAP_PER_FILE, ANY
    with started(tmp_path, *job) as process:
        wait_until((tmp_path / "reached").exists)
        process.send_signal(signal.SIGINT)
        told = process.stderr.read()
        assert process.wait() == 130
    assert "Kept 4 finished tasks" in told and told.endswith(" --resume\n")
    (tmp_path / "gate").unlink()
    assert reused(run(*job, "--resume")) == [(4, 0)]


def test_reduces_that_saw_a_lost_random_map_run_again(run, write, tmp_path, cache):
    """The first run is killed with one reduce done, and then one map's kept output is lost."""
    wait = WAIT.format(when="task.attempt_id.split('_')[-2] == '000001'", gate=tmp_path / "gate")
    job = f"""
        import os
        from howdah import Job, task

        def reducer(key, lines):
            {wait}
            yield from ((line, None) for line in lines)

        job = Job(mapper=lambda line: [(os.urandom(8), line)], reducer=reducer, reducers=2)
    """
    books = {name: "".join(f"{name} {n}\n" for n in range(50)) for name in BOOKS}
    write({"job.py": job, "gate": "", **books})
    args = "job.py", "in", "out", A_MAP_PER_FILE, "--resume", "--overwrite"
    with started(tmp_path, *args):
        wait_until(lambda: len(list(cache.glob("work-*/" + "?" * 40))) == 6)
    (tmp_path / "gate").unlink()
    next(file for file in kept_files(cache) if b"HWMAP" in file.read_bytes()).unlink()
    done = run(*args)
    assert reused(done) == [(3, 0)] and "gave other pairs" in done.stderr
    assert sorted(output_lines(tmp_path / "out")) == sorted("".join(books.values()).splitlines())


def test_damaged_or_doubly_written_work_only_runs_again(run, write, tmp_path, cache):
    write({"job.py": code()})
    args = "job.py", "in", A_MAP_PER_FILE, "--resume"
    with started(tmp_path, *args, "one") as one, started(tmp_path, *args, "two") as two:
        assert (one.wait(), two.wait()) == (0, 0)
    assert reused(run(*args, "sound")) == [(4, 2)]
    damages = {"cut": lambda data: data[:-1], "altered": lambda data: b"X" + data[1:]}
    for name, damage in damages.items():
        for file in kept_files(cache):
            file.write_bytes(damage(file.read_bytes()))
        done = run(*args, name)
        assert reused(done) == [(0, 0)] and "kept work was damaged" in done.stderr
    for name in ("one", "two", "sound", *damages):
        assert sorted(output_lines(tmp_path / name)) == COUNTS


def test_a_cache_that_is_cleared_during_the_run_costs_nothing_else(run, write, tmp_path, cache):
    write({"job.py": code()})
    run("job.py", "in", "first", A_MAP_PER_FILE, "--resume")
    write({"job.py": code(reduce=f"__import__('os').system('rm -rf {cache}')")})
    assert reused(run("job.py", "in", "out", A_MAP_PER_FILE, "--resume")) == [(4, 0)]
    assert sorted(output_lines(tmp_path / "out")) == COUNTS


def test_a_cache_that_cannot_be_used_is_named(run, write, tmp_path):
    write({"job.py": code(), "bad.py": code(reduce="1 / 0")})
    nowhere = tmp_path / "job.py" / "cache"
    done = run("job.py", "in", "out", "--resume", HOWDAH_CACHE_DIR=nowhere)
    assert f"Work cannot be kept in {nowhere}" in done.stderr
    assert sorted(output_lines(tmp_path / "out")) == COUNTS
    told = run("bad.py", "in", "other", ANY, code=1, HOWDAH_CACHE_SIZE="10").stderr
    assert "has room for only" in told and "--resume" not in told


def test_a_streaming_job_goes_on(tmp_path):
    def stream(reducer, *more, code=0):
        job = "-input", "in", "-output", "out", "-mapper", "tr ' ' '\\n'", "-reducer", reducer
        return commandline.howdah("streaming", ANY, *job, *more, cwd=tmp_path, code=code).stderr

    assert "Kept 4 finished tasks" in stream("false", code=1)
    assert "Reused map tasks=4" in stream("uniq -c", "--resume")
    assert ["8", "the"] in map(str.split, output_lines(tmp_path / "out"))
    assert "out is up to date" in stream("uniq -c", "--resume")
    assert "out of date: the reducer changed. Remove it" in stream("uniq", "--resume", code=5)


def test_a_notebook_resumes_with_merged_columns_and_added_partitions(tmp_path, write, monkeypatch):
    monkeypatch.delenv("HOWDAH_CLUSTER", raising=False)
    conf = {"howdah.resume.keep.after.ms": 0, "mapreduce.input.fileinputformat.split.maxsize": 999}
    source, table = tmp_path / "in", tmp_path / "table"

    def rows(line):
        task.count("rows")
        name = os.path.basename(task.input_path)
        yield {"day": name, "line": line} | ({"extra": 1} if name == "c" else {}), None

    job = Job(mapper=rows, output_format=howdah.Parquet(partition_by=["day"]))
    with howdah.connect(conf=conf) as cluster:
        with pytest.raises(JobFailed, match=r"(?s)Kept 4 finished tasks.*pass resume=True"):
            cluster.run(
                Job(mapper=lambda line: [(line, 1)], reducer=lambda k, v: 1 / 0),
                source,
                cluster.temp(),
            )
        results = [cluster.run(job, source, table, "partitions", resume=True) for _ in range(2)]
        fresh = list(results[0])
        results.append(cluster.run(job, source, tmp_path / "copy", resume=True))
        assert [(r.counters["REUSED_MAPS"], r.counters["rows"]) for r in results] == [
            (0, 8),
            (4, 8),
            (4, 8),
        ]
        assert list(results[2]) == fresh and {row["extra"] for row in fresh} == {1, None}
        for name, count in [("f", 4), ("g", 5)]:
            write({f"in/{name}": "new\n"})
            result = cluster.run(job, source, table, "partitions", resume=True)
            assert result.counters["REUSED_MAPS"] == count
        assert len(list(result)) == 10


def test_objects_are_kept_in_an_object_store(s3, run, write):
    for name, text in BOOKS.items():
        s3.put(name, text)
    paths, cache = (f"{s3.url}/in", f"{s3.url}/out"), {"HOWDAH_CACHE_DIR": f"{s3.url}/cache"}
    one = "-Dmapreduce.tasktracker.reduce.tasks.maximum=1"
    job = "job.py", *paths, A_MAP_PER_FILE, one, ANY
    stop = f"assert task.attempt_id[-3] == '0' or {s3.url!r} not in __import__('os').getenv('STOP')"
    write({"job.py": code(reduce=stop)})
    assert "Kept 5 finished tasks" in run(*job, code=1, STOP=s3.url, **cache).stderr
    assert not s3.open_uploads()
    assert reused(run(*job, "--resume", STOP="", **cache)) == [(4, 1)]
    lines = [line for name in s3.names("out/part") for line in s3.get(name).decode().splitlines()]
    assert sorted(lines) == COUNTS
    assert "is up to date" in run(*job, "--resume", STOP="", **cache).stderr


def test_a_part_that_is_not_worth_a_copy_is_written_again(s3, run, write):
    one = "-Dmapreduce.tasktracker.map.tasks.maximum=1"
    job = "job.py", "in", f"{s3.url}/out", A_MAP_PER_FILE, one, ANY
    mapper = """
        import os
        from howdah import Job

        def mapper(line):
            assert line != "the e" or not os.getenv("STOP")
            return [(line * (8 << 20 if line == "the b" else 1), None)]

        job = Job(mapper=mapper)
    """
    write({"job.py": mapper})
    assert "cannot be kept" not in run(*job, code=1, STOP="1").stderr
    assert reused(run(*job, "--resume", STOP="")) in ([(2, 0)], [(3, 0)])
    assert s3.get("out/part-00000") == b"b the cat\n" + b"the b" * (8 << 20) + b"\n"


def test_a_large_package_keeps_its_work_too(run, write):
    helper = "".join(f"WORD_{number} = 'word'\n" for number in range(10_000))
    write({"helper.py": helper, "job.py": code(map="import helper", reduce="1 / 0")})
    command = ("job.py", "in", "out", A_MAP_PER_FILE, ANY)
    assert "4 finished tasks" in run(*command, code=1).stderr
