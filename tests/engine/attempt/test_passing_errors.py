"""Errors that may pass by themselves are told from bad records."""

import errno
import gzip
import http.client
import socket
import sqlite3
import subprocess
import urllib.error

import httpx
import pytest
import requests

from howdah import Job, batch, task
from howdah_common.errors import DiskFull, PathNotFound, Unavailable
from howdah_engine.protocol import transient
from howdah_engine.protocol.messages import Cause
from howdah_engine.protocol.transient import is_transient
from tests.engine.running import fail, run


def caused(error, cause):
    error.__cause__ = cause
    return error


def refusals(status):
    response = requests.Response()
    response.status_code = status
    return [
        requests.HTTPError(response=response),
        httpx.HTTPStatusError("", request=None, response=httpx.Response(status)),
        urllib.error.HTTPError("", status, "", {}, None),
    ]


PASSING = [
    ConnectionResetError(),
    TimeoutError(),
    OSError(errno.EIO, "Input/output error"),
    socket.gaierror(),
    urllib.error.URLError("refused"),
    http.client.IncompleteRead(b""),
    subprocess.TimeoutExpired("curl", 1),
    sqlite3.OperationalError("database is locked"),
    requests.ConnectionError(),
    httpx.ReadTimeout(""),
    httpx.ConnectError(""),
    Unavailable("The NameNode is down."),
    caused(RuntimeError(), caused(ValueError(), ConnectionError())),
    ExceptionGroup("", [KeyError(), TimeoutError()]),
    *refusals(429),
    *refusals(503),
]
LASTING = [
    ValueError("timeout"),
    FileNotFoundError(),
    PermissionError(),
    PathNotFound("It is gone."),
    gzip.BadGzipFile(),
    requests.exceptions.MissingSchema(),
    caused(loop := KeyError(), loop),
    *refusals(404),
]


@pytest.mark.parametrize("error", PASSING + LASTING, ids=lambda error: type(error).__name__)
def test_errors_that_may_pass_are_known(error):
    assert is_transient(error) == (error in PASSING)


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(transient, "FIRST_PAUSE_S", 0.01)


def fetcher(log, failures):
    """A function that fails on "b" that many times."""

    def fetch(line):
        task.count("calls")
        if line == "b":
            with log.open("a") as file:
                if file.write("x") and file.tell() <= failures:
                    raise ConnectionError("refused")
        return line, 1

    return fetch


def as_batch(fetch):
    return batch(lambda lines: (lines, [fetch(line)[1] for line in lines.to_pylist()]))


@pytest.mark.parametrize("form", [lambda fetch: fetch, as_batch], ids=["record", "batch"])
@pytest.mark.parametrize(("failures", "conf"), [(3, {}), (9, {"mapreduce.map.maxattempts": 10})])
def test_a_passing_error_skips_no_record(tmp_path, form, failures, conf, monkeypatch):
    monkeypatch.setattr(transient, "MAX_PAUSE_S", 0.01)
    job = Job(form(fetcher(tmp_path / "log", failures)), skip_bad_records=5)
    done = run(tmp_path, job, "a\nb\nc\n", conf, careful=True)
    assert done.records() == ["a\t1", "b\t1", "c\t1"]
    assert done.counters["calls"] == 3 and not done.outcomes[-1].skipped


@pytest.mark.parametrize("form", [lambda fetch: fetch, as_batch], ids=["record", "batch"])
def test_an_error_that_never_passes_is_skipped_with_a_warning(tmp_path, form):
    job = Job(form(fetcher(tmp_path / "log", 1000)), skip_bad_records=5)
    done = run(tmp_path, job, "a\nb\nc\n", careful=True)
    assert done.records() == ["a\t1", "c\t1"] and done.outcomes[-1].skipped == 1
    assert "may be good ones" in done.outcomes[-1].warnings[0]


def test_a_mapper_with_state_starts_afresh_and_counts_no_record_twice(tmp_path):
    fetch = fetcher(tmp_path / "log", 1)

    class Counting:
        seen = 0

        def __call__(self, line):
            self.seen += 1
            fetch(line)

        def close(self):
            return "seen", self.seen

    job = Job(Counting, skip_bad_records=5)
    failure = fail(tmp_path, job, "a\nb\n", careful=True)
    assert failure.transient and not failure.skippable
    assert run(tmp_path, job, "a\nb\n", careful=True).records() == ["seen\t2"]


def test_a_full_file_system_is_no_fault_of_the_node_or_the_record(tmp_path):
    def mapper(_):
        raise DiskFull("Every DataNode is full.")

    failure = fail(tmp_path, Job(mapper, skip_bad_records=5), "a\n", careful=True)
    assert failure.cause is Cause.EXCEPTION and failure.blameless and not failure.skippable
