import json
import re

import pytest

from tests.commandline import howdah, output_lines

JOB = """
    import ctypes, os, signal, time
    from howdah import Job, task

    def inner(line):
        {on_boom}

    def mapper(line):
        print("saw", line)
        task.count("seen")
        yield line, 1
        if line == "boom":
            inner(line)

    job = Job(mapper=mapper, reducer=sum, skip_bad_records={skips})
"""
CRASHES = {
    "segfault": ("ctypes.string_at(0)", "SIGSEGV"),
    "exit": ("os._exit(3)", "3"),
    "killed": ("os.kill(os.getpid(), signal.SIGKILL)", "SIGKILL.*memory"),
}


@pytest.fixture
def job(write):
    def job(on_boom, skips=0):
        write({"job.py": JOB.format(on_boom=on_boom, skips=skips), "in.txt": "a\nb\nboom\nc\n"})

    return job


def replay_command(report):
    return re.search(r"howdah (replay \S+)", report)[1].split()


def assert_names_the_record(report, tmp_path):
    assert f"{tmp_path}/in.txt, line 3" in report and "'boom'" in report
    assert "howdah_engine" not in report and "howdah_tasktracker" not in report
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("mode", [[], ["--local"]])
def test_an_exception_is_shown_once_and_replays_under_pdb(run, job, tmp_path, mode):
    job("return int(line)")
    report = run("job.py", "in.txt", "out", *mode, code=1).stderr
    assert_names_the_record(report, tmp_path)
    assert report.count("Traceback") == report.count("return int(line)") == 1
    assert "ValueError: invalid literal" in report
    assert mode or "saw boom" in report

    (tmp_path / "in.txt").unlink()
    session = howdah(*replay_command(report), stdin="p line * 2\nq\n", code=1)
    assert "'boomboom'" in session.stdout and "saw a" not in session.stdout


def test_replay_names_a_file_that_is_no_replay(tmp_path):
    mistake = tmp_path / "job.py"
    mistake.write_text("job = None\n")
    assert f"{mistake} is not a replay file" in howdah("replay", str(mistake), code=2).stderr


@pytest.mark.parametrize("crash", CRASHES)
def test_a_crash_names_its_record_and_replays_from_before_it(run, job, tmp_path, crash):
    on_boom, cause = CRASHES[crash]
    job(on_boom)
    report = run("job.py", "in.txt", "out", code=1).stderr
    assert_names_the_record(report, tmp_path)
    assert re.search(cause, report, re.DOTALL) and "saw boom" in report
    assert "'boomboom'" in howdah(*replay_command(report), stdin="p line * 2\nq\n").stdout


def test_a_hang_names_its_record_and_its_line_of_code(run, job, tmp_path):
    job("time.sleep(3600)")
    report = run("job.py", "in.txt", "out", "-D", "mapreduce.task.timeout=1500", code=1).stderr
    assert_names_the_record(report, tmp_path)
    assert "mapreduce.task.timeout" in report and "in inner" in report


def test_a_runaway_allocation_names_its_record_and_the_limit(run, job, tmp_path):
    job("hoard = [b'x' * (1 << 20) + bytes(n) for n in range(400)]; time.sleep(3600)")
    report = run("job.py", "in.txt", "out", "-D", "mapreduce.map.memory.mb=256", code=1).stderr
    assert_names_the_record(report, tmp_path)
    assert "mapreduce.map.memory.mb" in report


def test_a_reducers_failure_names_its_key(run, write):
    source = """
        from howdah import Job
        job = Job(lambda line: (line, 0), lambda key, values: (key, 1 / (key != "b")))
    """
    write({"job.py": source, "in.txt": "a\nb\nc\n"})
    report = run("job.py", "in.txt", "out", code=1).stderr
    assert "ZeroDivisionError" in report and "key 'b'" in report
    assert "'bb'" in howdah(*replay_command(report), stdin="p key * 2\nq\n", code=1).stdout


@pytest.mark.parametrize("on_boom", ["int(line)", CRASHES["segfault"][0]])
def test_a_skipped_record_leaves_no_pair_and_no_count(run, job, tmp_path, on_boom):
    job(on_boom, skips=1)
    summary = run("job.py", "in.txt", "out").stderr
    assert output_lines(tmp_path / "out") == ["a\t1", "b\t1", "c\t1"]
    assert "seen = 3" in summary and "1 bad record, listed in out/_skipped" in summary
    [listed] = (tmp_path / "out/_skipped").iterdir()
    assert "line 3" in json.loads(listed.read_text())["place"]


def test_one_bad_record_more_than_allowed_fails_the_job(run, job, write, tmp_path):
    job("int(line)", skips=2)
    write({"in.txt": "boom\nfine\n" * 3})
    report = run("job.py", "in.txt", "out", "--split-size", "10", code=1).stderr
    assert "skip_bad_records" in report and "ValueError" in report
    assert not (tmp_path / "out").exists()


def test_a_mapper_that_yields_no_pair_is_shown_the_line_to_write(run, write):
    source = "from howdah import Job\ndef mapper(line):\n    yield 'US'\njob = Job(mapper)\n"
    write({"job.py": source, "in.txt": "a\n"})
    report = run("job.py", "in.txt", "out", code=1).stderr
    assert "'US'" in report and re.search(r"yield \S+, \S+", report)


def test_a_record_cannot_steer_the_terminal(run, write):
    source = "from howdah import Job\ndef mapper(line):\n    raise KeyError\njob = Job(mapper)\n"
    write({"job.py": source.replace("raise", "print(line); raise"), "in.txt": "\x1b[2J\n"})
    report = run("job.py", "in.txt", "out", code=1).stderr
    assert "\x1b" not in report and "\\x1b[2J" in report


def test_breakpoint_works_with_local(run, job):
    job("breakpoint(); pass")
    assert "'boomboom'" in run("job.py", "in.txt", "out", "--local", stdin="p line * 2\nc\n").stdout


def test_quitting_the_debugger_ends_the_run_quietly(run, job):
    job("breakpoint(); pass")
    done = run("job.py", "in.txt", "out", "--local", stdin="q\n", code=130)
    assert "Traceback" not in done.stderr


def test_local_fails_on_lost_map_output_and_does_not_wait_for_it(run, write):
    source = """
        from pathlib import Path
        from howdah import Job

        def mapper(line):
            for earlier_output in Path("../..").glob("*.out"):
                earlier_output.unlink()
            yield line, 1

        job = Job(mapper, sum)
    """
    write({"job.py": source, "in.txt": "a\nb\n"})
    report = run("job.py", "in.txt", "out", "--local", "--split-size", "2", code=1).stderr
    assert "A map's output is missing or damaged" in report


def test_breakpoint_in_a_task_process_names_local(run, job):
    job("breakpoint(); pass")
    report = run("job.py", "in.txt", "out", code=1).stderr
    assert "--local" in report and "bdb" not in report


def test_objects_of_another_job_files_class_are_read_once_it_is_known(run, write, tmp_path):
    hit = "import collections; Hit = collections.namedtuple('Hit', 'line')\n"
    imports = "from howdah import Job, Pairs\n"
    writer = "job = Job(lambda line: (1, Hit(line)), output_format=Pairs())"
    reader = "job = Job(lambda pair: (pair[1].line, None), input_format=Pairs())"
    files = {"write.py": imports + hit + writer, "in.txt": "a\n"}
    write({**files, "read.py": imports + reader, "knowing.py": imports + hit + reader})
    run("write.py", "in.txt", "hits")
    report = run("read.py", "hits", "out", code=1).stderr
    assert "'Hit'" in report and "defines or imports a class of that name" in report
    assert "Traceback" not in report
    run("knowing.py", "hits", "out")
    assert output_lines(tmp_path / "out") == ["a"]
