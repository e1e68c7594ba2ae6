import os
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from howdah_common.errors import NotFound, UsageError
from howdah_jobtracker.protocol import LogQuery
from howdah_tasktracker.local.logs import Logs
from howdah_tasktracker.settings import TaskTrackerSettings


@pytest.fixture
def logs(tmp_path):
    return Logs(tmp_path, TaskTrackerSettings(all_logs_bytes=25_000))


def write(logs, attempt_id, pieces, limit_bytes=0):
    log = logs.create(attempt_id, limit_bytes)
    for piece in pieces:
        log.write(piece)
    log.close()


@given(st.lists(st.binary(max_size=30), max_size=8))
def test_a_log_is_whole_or_keeps_its_start_and_its_end(logs, pieces):
    write(logs, "a", pieces, limit_bytes=40)
    printed, kept = b"".join(pieces), logs.read(LogQuery(attempt_id="a")).data
    if len(printed) <= 40:
        assert kept == printed
    else:
        assert (kept[:20], kept[-20:]) == (printed[:20], printed[-20:])
        assert kept[20:-20].startswith(b"\n[%d B left out" % (len(printed) - 40))


@pytest.mark.parametrize(
    ("offset", "data", "next_offset"),
    [(0, b"0123", 4), (8, b"89", 10), (-3, b"789", 10), (-99, b"0123", 4), (2**70, b"", 10)],
)
def test_a_log_is_read_from_either_end(logs, offset, data, next_offset):
    write(logs, "a", [b"0123456789"])
    chunk = logs.read(LogQuery(attempt_id="a", offset=offset, limit_bytes=4))
    assert (chunk.data, chunk.next_offset) == (data, next_offset)


@pytest.mark.parametrize("attempt_id", ["../a", "/a", "", "a\n", "a\0"])
def test_an_id_cannot_name_another_file(logs, attempt_id):
    with pytest.raises(UsageError, match="not an attempt's id"):
        logs.read(LogQuery(attempt_id=attempt_id))


def test_logs_go_when_they_are_old_or_take_too_much_room(logs, tmp_path):
    for name, age_hours in [("new", 1), ("older", 2), ("crowded", 3), ("running", 30)]:
        write(logs, name, [bytes(10_000)])
        os.utime(tmp_path / f"{name}.log", (0, time.time() - age_hours * 3600))
    logs.sweep(running={"running"})
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["new", "older", "running"]
    (tmp_path / "older.log").unlink()
    logs.sweep(running=set())
    with pytest.raises(NotFound, match="kept for 24 hours"):
        logs.read(LogQuery(attempt_id="running"))
