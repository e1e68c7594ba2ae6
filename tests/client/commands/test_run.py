import os
import pty
import signal
import subprocess
import sys
import textwrap

import psutil
import pytest

from howdah_common.http.serving import listen, url_of
from tests.commandline import HOWDAH, environment, howdah, output_lines
from tests.waiting import wait_until

WORDCOUNT = """
    from howdah import Job

    def mapper(line):
        for word in line.split():
            yield word, 1

    job = Job(mapper=mapper, reducer=sum)
"""
WAITS_AT_A_GATE = """
    import os, time
    from pathlib import Path
    from howdah import Job

    HERE = Path.cwd()

    def mapper(line):
        (HERE / f"running-{os.getpid()}").touch()
        while not (HERE / "open").exists():
            time.sleep(0.01)
        yield line, 1

    job = Job(mapper=mapper, reducer=sum)
"""


@pytest.fixture(autouse=True)
def files(write):
    write({"wordcount.py": WORDCOUNT, "in.txt": "a b\nb\n"})


@pytest.mark.parametrize("mode", [[], ["--local"]])
def test_a_job_writes_its_parts_and_a_summary_and_nothing_else(run, tmp_path, mode):
    done = run("wordcount.py", "in.txt", "new/out", *mode)
    assert (tmp_path / "new/out/part-00000").read_text() == "a\t1\nb\t2\n"
    assert sorted(os.listdir(tmp_path / "new/out")) == ["_SUCCESS", "part-00000"]
    assert os.listdir(tmp_path / "new") == ["out"]
    assert sorted(os.listdir(tmp_path)) == ["in.txt", "new", "wordcount.py"]
    assert os.listdir(run.keywords["TMPDIR"]) == []
    assert done.stdout == "" and "\x1b" not in done.stderr
    for fact in ("succeeded in", "2 records (6 B)", "1 map, ", "(8 B) to new/out"):
        assert fact in done.stderr


def test_jar_is_another_name_for_run(tmp_path):
    howdah("jar", "wordcount.py", "in.txt", "in.txt", "out", cwd=tmp_path)
    assert output_lines(tmp_path / "out") == ["a\t2", "b\t4"]


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["wordcount.py", "nowhere", "out"], "nowhere does not exist"),
        (["wordcount.py", "*.csv", "out"], "*.csv' matches no files"),
        (["wordcount.py", "in.txt", "wordcount.py"], "already exists"),
        (["wordcount.py", "in.txt", ".", "--overwrite"], "is, or holds, the input"),
        (["wordcount.py", "in.txt"], "IN... OUT"),
        (["wordcount.py", "s4://bucket/a", "out"], "knows s4://"),
        (["wordcount.py", "hdfs:///a", "out"], "Set HOWDAH_CLUSTER"),
        (["wordcount.py", "in.txt", "out", "--file", "gone.txt"], "side file gone.txt"),
        (["wordcount.py", "in.txt", "out", "--split-size", "big"], "write a size"),
        (["wordcount.py", "in.txt", "out", "--param", "n"], "--param takes name=value"),
        (["wordcount.py", "in.txt", "out", "--detach"], "howdah cluster start"),
        (["missing.py", "in.txt", "out"], "no job file missing.py"),
        (["examples:wc", "in.txt", "out"], "wordcount_batch"),
        (["empty.py", "in.txt", "out"], "defines no job"),
        (["broken.py", "in.txt", "out"], 'broken.py", line 2'),
        (["signature.py", "in.txt", "out"], "def mapper(record):"),
    ],
)
def test_a_wrong_call_is_told_before_any_work(run, write, tmp_path, args, said):
    write(
        {
            "empty.py": "",
            "broken.py": "\nimport no_such_module\n",
            "signature.py": "from howdah import Job\njob = Job(mapper=lambda key, value: None)\n",
        }
    )
    done = run(*args, code=2)
    assert said in done.stderr
    assert "Running" not in done.stderr and "howdah_engine" not in done.stderr
    assert not (tmp_path / "out").exists()
    assert os.listdir(run.keywords["TMPDIR"]) == []


def test_an_unreachable_cluster_is_told_at_once(run):
    with listen() as listener:
        url = url_of(listener)
    done = run("wordcount.py", "in.txt", "out", code=1, HOWDAH_CLUSTER=url)
    assert f"Cannot reach the JobTracker at {url}" in done.stderr
    assert "Check that the cluster is running" in done.stderr


def test_overwriting_swaps_only_on_success(run, write, tmp_path):
    write({"raises.py": "from howdah import Job\njob = Job(mapper=lambda line: 1 / 0)\n"})
    run("wordcount.py", "in.txt", "out", "--reducers", "4")
    assert "pass --overwrite" in run("wordcount.py", "in.txt", "out", code=2).stderr
    run("wordcount.py", "in.txt", "out", "--reducers", "1", "--overwrite")
    run("raises.py", "in.txt", "out", "--overwrite", code=1)
    assert sorted(os.listdir(tmp_path / "out")) == ["_SUCCESS", "part-00000"]
    assert output_lines(tmp_path / "out") == ["a\t1", "b\t2"]
    assert not list(tmp_path.glob(".*"))


def test_the_command_line_overrides_the_job_file(run, write, tmp_path):
    job = """
        from howdah import Job, task

        def mapper(line):
            yield task.params["a"], (task.params["b"], task.conf["mapreduce.task.timeout"])

        job = Job(mapper, reducers=3, params={"a": 1, "b": 2}, conf={"mapreduce.task.timeout": 1})
    """
    write({"job.py": job, "in.txt": "x\n"})
    run("job.py", "in.txt", "out", "--param", "a=x=y", "-Dmapred.task.timeout=0", "--reducers=1")
    assert (tmp_path / "out/part-00000").read_text() == "x=y\t2\t0\n"
    assert not (tmp_path / "out/part-00001").exists()


def test_the_summary_tells_of_bytes_that_are_not_utf8(run, write, tmp_path):
    write({"in.txt": b"ok\nna\xefve\nna\xeeve\nend\n"})
    done = run("wordcount.py", "in.txt", "out")
    lines = (tmp_path / "out/part-00000").read_bytes().splitlines()
    assert lines == [b"end\t1", b"na\xeeve\t1", b"na\xefve\t1", b"ok\t1"]
    [warning] = [line for line in done.stderr.splitlines() if "Warning" in line]
    assert all(fact in warning for fact in ("2 bytes", "in.txt", "5", "encoding="))


def start_gated_job(tmp_path, scratch, **options):
    (tmp_path / "gated.py").write_text(textwrap.dedent(WAITS_AT_A_GATE))
    process = subprocess.Popen(
        [HOWDAH, "run", "gated.py", "in.txt", "out"],
        cwd=tmp_path,
        env=environment(TMPDIR=scratch, TERM="xterm"),
        start_new_session=True,
        **options,
    )
    wait_until(lambda: list(tmp_path.glob("running-*")))
    return process


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_process_and_no_file(run, tmp_path, number):
    scratch = run.keywords["TMPDIR"]
    process = start_gated_job(tmp_path, scratch, stderr=subprocess.PIPE, text=True)
    children = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, number)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == (-number if number == signal.SIGKILL else 130)
    wait_until(lambda: all(map(is_gone, children)) and not os.listdir(scratch))
    wait_until(lambda: not list(tmp_path.glob(".*")))
    assert not (tmp_path / "out").exists()


def test_a_terminal_gets_live_bars(run, tmp_path):
    ours, theirs = pty.openpty()
    process = start_gated_job(tmp_path, run.keywords["TMPDIR"], stderr=theirs)
    os.close(theirs)
    shown = b""
    while b"gated reduce" not in shown:
        shown += os.read(ours, 4096)
    (tmp_path / "open").touch()
    while b"Wrote" not in shown:
        shown += os.read(ours, 4096)
    assert process.wait() == 0
    assert b"gated map" in shown and b"0/1 tasks" in shown
    os.close(ours)


def test_the_command_itself_loads_neither_arrow_nor_numpy(tmp_path):
    """They would add half to the time of a small job."""
    (tmp_path / "in").write_text("a\n")
    command = [sys.executable, "-X", "importtime", "-m", "howdah", "run", "examples:wordcount"]
    done = subprocess.run([*command, "in", "out"], cwd=tmp_path, capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and loaded & {"howdah", "numpy", "pyarrow"} == {"howdah"}
