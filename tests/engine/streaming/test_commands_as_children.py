"""However a command behaves, its task ends, with the right output or a report of the cause."""

import re

import psutil
import pytest

from howdah_jobtracker.client import JobClient
from tests.waiting import wait_until


def many_lines():
    return b"".join(b"line number %d\n" % number for number in range(200_000))


ONCE = {"mapred.map.max.attempts": 1, "mapred.reduce.max.attempts": 1}
MAP_ONLY = ("-reducer", "NONE")


def test_a_mapper_that_stops_reading_succeeds_and_the_rest_is_counted(stream, write):
    write({"in": many_lines()})
    ran = stream("-mapper", "head -n 1", *MAP_ONLY)
    assert ran.parts == [b"line number 0\t\n"]
    assert "exited before it had read all of its input" in ran.log
    unread = int(re.search(r"left unread=(\d+)", ran.log)[1])
    assert len(many_lines()) - (1 << 20) < unread < len(many_lines())


def test_a_failing_mapper_is_reported_with_its_command_status_and_stderr(stream, write):
    write({"in": many_lines()})
    ran = stream("-mapper", "sh -c 'echo no\\ config >&2; exit 3'", code=1)
    assert "`sh -c 'echo no\\ config >&2; exit 3'` exited with status 3" in ran.log
    assert "\n    no config\n" in ran.log
    assert "pipe" not in ran.log.lower().replace(str(ran.output.parent).lower(), "")
    assert (
        len(re.findall(r"Task Id : attempt_\d+_\d{4}_m_000000_\d, Status : FAILED", ran.log)) == 4
    )
    assert "ERROR streaming.StreamJob: Job not successful!" in ran.log


def test_a_killed_reducer_is_reported_with_its_signal(stream, write):
    write({"in": "a\n"})
    ran = stream("-mapper", "cat", "-reducer", "sh -c 'kill -9 $$'", conf=ONCE, code=1)
    assert re.search(r"The reducer .* died of signal 9 .* status 137", ran.log)


def test_a_status_can_be_declared_no_failure(stream, write):
    write({"in": "a\n"})
    conf = {"stream.non.zero.exit.is.failure": "false"}
    assert stream("-mapper", "sh -c 'cat; exit 1'", conf=conf).data == b"a\t\n"


def test_a_flood_on_stderr_loses_no_line_and_keeps_the_log_bounded(stream, write, borrowed):
    write(
        {
            "in": many_lines(),
            "flood.sh": "#!/bin/sh\nhead -c 20000000 /dev/zero | tr '\\0' x >&2\ncat\n",
        }
    )
    ran = stream("-mapper", "flood.sh", *MAP_ONLY)
    assert ran.data == many_lines().replace(b"\n", b"\t\n")
    client = JobClient(borrowed.start().url, borrowed.start().access)
    [attempt] = client.attempts(re.search(r"job_\d+_\d+", ran.log)[0], kind="map")
    size = 0
    while data := client.log(attempt.id, size).data:
        size += len(data)
    client.close()
    assert 0 < size < 5 << 20


def test_a_reducer_with_no_input_leaves_an_empty_part_and_says_so(stream, write):
    write({"in": b""})
    ran = stream("-mapper", "cat", "-reducer", "wc -l", maps=None)
    assert ran.parts == [b""]
    assert "A reducer had no input" in ran.log


def test_a_mapper_with_no_input_still_counts(stream, write):
    write({"in": b""})
    assert stream("-mapper", "echo hello", maps=None).data == b"hello\t\n"


def test_a_process_left_behind_is_stopped_and_holds_nothing_up(stream, write, tmp_path):
    write(
        {"in": "a\n", "m.sh": f"#!/bin/sh\nsleep 600 >/dev/null &\necho $! >{tmp_path}/pid\ncat\n"}
    )
    ran = stream("-mapper", "m.sh", *MAP_ONLY)
    assert ran.data == b"a\t\n"
    wait_until(lambda: not psutil.pid_exists(int((tmp_path / "pid").read_text())))


def test_output_that_a_pipeline_writes_just_after_its_shell_exits_is_kept(stream, write):
    write({"in": "b\na\n", "m.sh": "#!/usr/bin/env bash\nexec > >(sort)\ncat\n"})
    assert stream("-mapper", "m.sh", *MAP_ONLY).data == b"a\t\nb\t\n"


@pytest.mark.parametrize("role", ["-mapper", "-combiner", "-reducer"])
def test_late_output_of_a_background_process_is_kept(stream, write, role):
    write({"in": "a\n", "late.sh": "#!/usr/bin/env bash\ntee >(sleep 2.5; tr a b)\n"})
    commands = {"-mapper": "cat", "-reducer": "cat", role: "late.sh"}
    assert stream(*(word for pair in commands.items() for word in pair)).data == b"a\t\nb\t\n"


@pytest.mark.parametrize("step", ["sleep 600", "echo a; sleep 0.01", "echo alive >&2; sleep 0.1"])
def test_a_process_that_keeps_stdout_open_fails_the_job_at_once(stream, write, step):
    write({"in": "a\n", "m.sh": f"#!/bin/sh\nwhile :; do {step}; done &\ncat\n"})
    conf = {"howdah.streaming.background.timeout": "500ms"}
    log = stream("-mapper", "m.sh", conf=conf, code=1).log
    assert "still holds its stdout" in log and ">/dev/null" in log
    assert log.count("Status : FAILED") == 1


def test_a_command_that_closes_stdout_early_still_gets_its_input(stream, write, tmp_path):
    write({"in": many_lines()})
    stream("-mapper", f"sh -c 'exec cat >{tmp_path}/copy 2>&1'", *MAP_ONLY)
    assert (tmp_path / "copy").read_bytes() == many_lines()


def test_a_silent_command_meets_the_task_timeout(stream, write):
    write({"in": "a\n"})
    ran = stream("-mapper", "sleep 600", conf={**ONCE, "mapred.task.timeout": 1000}, code=1)
    assert "mapreduce.task.timeout" in ran.log


PYTHON = b"import sys\nfor line in sys.stdin:\n    print(line.strip().upper())\n"
SHEBANG = b"#!/usr/bin/env python3\n"


@pytest.mark.parametrize(
    ("name", "script", "command"),
    [
        ("m.py", SHEBANG + PYTHON, "m.py"),
        ("m.py", (SHEBANG + PYTHON).replace(b"\n", b"\r\n"), "./m.py"),
        ("m.py", b"\xef\xbb\xbf" + SHEBANG + PYTHON, "m.py"),
        ("m.py", PYTHON, "m.py"),
        ("m", b"tr a-z A-Z\n", "m"),
        ("m.sh", b"#!/bin/sh\r\ngrep a | tr a-z A-Z | grep A\r\n", "m.sh"),
        ("m.sh", b"tr a-z A-Z | grep A\r\n", "sh -e m.sh"),
    ],
    ids=["mode 644", "CRLF", "mark", "no #!", "shell, no #!", "shell, CRLF", "argument, CRLF"],
)
def test_a_script_runs_as_people_save_it(stream, write, tmp_path, name, script, command):
    write({"in": "abc\n", name: script})
    assert stream("-file", name, "-mapper", command, *MAP_ONLY).data == b"ABC\t\n"
    assert (tmp_path / name).read_bytes() == script
    assert not (tmp_path / name).stat().st_mode & 0o111


@pytest.mark.parametrize(
    ("script", "command", "mode", "told"),
    [
        (b"def f(:\n", "m", 0o644, "m has no #! line"),
        (b"#!/no/python2\n", "m", 0o755, "starts with #!/no/python2"),
        (b"", "cat | sort", 0o644, "No shell runs a command"),
        (b"", "absent.py", 0o644, "ship it with -files absent.py"),
        (b"#!/bin/sh\n", "{folder}/m", 0o644, "chmod +x"),
        (b"#!/bin/sh\r\n", "{folder}/m", 0o755, "CRLF"),
    ],
)
def test_a_script_that_cannot_run_is_named_with_the_fix(
    stream, write, tmp_path, script, command, mode, told
):
    write({"in": "a\n", "m": script})
    (tmp_path / "m").chmod(mode)
    ran = stream("-mapper", command.format(folder=tmp_path), conf=ONCE, code=1)
    assert told in ran.log
    assert "Traceback" not in ran.log


def test_reporter_lines_become_counters_and_malformed_ones_stay_in_the_log(stream, write):
    script = """\
        #!/bin/sh
        cat >/dev/null
        printf 'reporter:counter:G,a b,2\\nreporter:counter:G,a b,2\\r\\n' >&2
        printf 'reporter:counter:G,Down,-5\\nreporter:status:busy\\n' >&2
        printf 'reporter:counter:G,x,y,1\\nreporter:counter:G,last,1' >&2
        exit $1
    """
    write({"in": "a\n", "m.sh": script})
    assert "\tG\n\t\ta b=4\n\t\tlast=1\n\t\tDown=-5\n" in stream("-mapper", "m.sh 0").log
    failed = stream("-mapper", "m.sh 1", conf=ONCE, code=1).log
    assert "reporter:counter:G,x,y,1" in failed
    assert "reporter:status" not in failed
