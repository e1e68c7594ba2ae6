"""A `@batch` mapper that dies or raises, in real task processes."""

import json
import re

import pytest

from tests.commandline import output_lines

ROWS = 2000
NUMBERS = "".join(f"{number}\n" for number in range(ROWS))
TEMPLATE = """
    import os, signal, time
    import pyarrow as pa
    from howdah import Job, batch, task

    @batch
    def mapper(lines):
        {body}
        task.count("calls")
        return pa.repeat("rows", len(lines)), 1

    job = Job(mapper, sum, skip_bad_records={skips})
"""
CRASH = "os.kill(os.getpid(), signal.SIGKILL)"


def calls_in(summary):
    return int(re.search(r"calls = ([\d,]+)", summary)[1].replace(",", ""))


@pytest.mark.parametrize(
    ("trouble", "setting", "words"),
    [
        ("time.sleep(3600)", "mapreduce.task.timeout=2000", "passed mapreduce.task.timeout"),
        ("hoard = b'x' * (400 << 20); time.sleep(3600)", "mapreduce.map.memory.mb=256", "memory"),
        ("raise MemoryError", "a=b", "ran out of memory"),
        (CRASH, "a=b", "crashed"),
    ],
)
def test_batches_shrink_as_far_as_needed(run, write, tmp_path, trouble, setting, words):
    source = TEMPLATE.format(body=f"if len(lines) > 300: {trouble}", skips=0)
    write({"job.py": source, "in/a": NUMBERS, "in/b": NUMBERS})
    summary = run("job.py", "in", "out", "-D", setting).stderr
    assert output_lines(tmp_path / "out") == [f"rows\t{2 * ROWS}"]
    assert re.search(rf"Warning .*{words}.* at most (128|250) rows", summary)
    assert calls_in(summary) <= 32


def test_a_record_that_crashes_a_batch_is_found(run, write, tmp_path):
    body = f"if '1234' in lines.to_pylist(): {CRASH}"
    write({"job.py": TEMPLATE.format(body=body, skips=0), "in": NUMBERS})
    assert "line 1235" in run("job.py", "in", "out", code=1).stderr
    write({"job.py": TEMPLATE.format(body=body, skips=1)})
    summary = run("job.py", "in", "out").stderr
    assert output_lines(tmp_path / "out") == [f"rows\t{ROWS - 1}"]
    assert calls_in(summary) == 2 and "smaller batches" not in summary


STATEFUL = """
    import pyarrow as pa
    from howdah import Job, batch

    @batch
    class Mapper:
        def __init__(self):
            self.seen = []

        def __call__(self, lines):
            lines = lines.to_pylist()
            before, self.seen = set(self.seen), self.seen + lines
            assert not ({raises})

        def close(self):
            return pa.array(self.seen), None

    job = Job(Mapper, skip_bad_records=2)
"""


@pytest.mark.parametrize("mode", [[], ["--local"]])
@pytest.mark.parametrize(
    ("raises", "skipped"),
    [
        ("len(lines) > 30", []),
        ("{'7', '60'} & set(lines)", ["'7'", "'60'"]),
        ("'60' in lines or before & set(lines)", ["'60'"]),
    ],
)
def test_a_mapper_that_keeps_state_sees_each_row_once(run, write, tmp_path, raises, skipped, mode):
    lines = list(map(str, range(100)))
    write({"job.py": STATEFUL.replace("{raises}", raises), "in": "\n".join(lines)})
    run("job.py", "in", "out", *mode)
    assert output_lines(tmp_path / "out") == lines
    listed = "".join(path.read_text() for path in tmp_path.glob("out/_skipped/*"))
    assert [json.loads(line)["record"] for line in listed.splitlines()] == skipped


def test_a_mapper_that_raises_at_random_does_not_start_again_for_ever(run, write, tmp_path):
    body = "assert len(lines) == 1 or (task.attempt_id in seen or seen.add(task.attempt_id))"
    source = TEMPLATE.format(body=body, skips=1).replace("@batch", "seen = set()\n    @batch")
    write({"job.py": source, "in": NUMBERS})
    assert "kept raising" in run("job.py", "in", "out", "--local").stderr
    assert output_lines(tmp_path / "out") == [f"rows\t{ROWS}"]
