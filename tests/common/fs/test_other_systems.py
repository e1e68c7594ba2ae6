"""Systems that lack a call which Linux with glibc has: musl, and macOS on a network share."""

import ctypes
import errno
import fcntl
import os

import psutil
import pytest

import howdah
from howdah.examples.wordcount import job
from howdah_common.errors import HowdahError
from howdah_common.fs.durable import write_durably
from howdah_tasktracker.process.process_tree import memory_bytes


def failing(code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    return fail


def test_a_job_publishes_and_replaces_without_renameat2(tmp_path, monkeypatch):
    find = ctypes.CDLL.__getitem__
    monkeypatch.setattr(
        ctypes.CDLL, "__getitem__", lambda libc, name: find(libc, name.replace("renameat2", "none"))
    )
    with howdah.connect(local=True) as cluster:
        for word in ("old", "new"):
            (tmp_path / "in").write_text(word)
            result = cluster.run(job, str(tmp_path / "in"), str(tmp_path / "out"), overwrite=True)
            assert list(result) == [f"{word}\t1"]


def test_a_share_without_a_full_sync_gets_a_plain_one(tmp_path, monkeypatch):
    synced = []

    def fsync(descriptor):
        if os.path.samestat(os.fstat(descriptor), tmp_path.stat()):
            failing(errno.EINVAL)()
        synced.append(os.fstat(descriptor).st_size)

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", failing(errno.ENOTSUP))
    monkeypatch.setattr(os, "fsync", fsync)
    write_durably(tmp_path / "a", b"abc")
    assert synced == [3]
    monkeypatch.setattr(fcntl, "fcntl", failing(errno.EIO))
    with pytest.raises(HowdahError):
        write_durably(tmp_path / "a", b"lost")
    assert (tmp_path / "a").read_bytes() == b"abc"


def test_a_process_whose_pages_are_hidden_still_counts(monkeypatch):
    def deny(process):
        raise psutil.AccessDenied(process.pid)

    monkeypatch.setattr(psutil.Process, "memory_full_info", deny)
    assert memory_bytes([os.getpid()], shared_once=True) > memory_bytes([os.getpid()]) / 2 > 0
