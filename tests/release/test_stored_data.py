"""What the release stored must open for good. The release is installed from its commit."""

import io
import json
import re
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from datetime import date
from decimal import Decimal
from pathlib import Path

import httpx
import pytest

import howdah
from howdah import Job, Pairs
from howdah.address import find_cluster
from howdah.launch.lasting import start_cluster, stop_cluster
from howdah_engine.protocol import renamed
from tests import commandline
from tests.docs.pages import ROOT
from tests.needs import need
from tests.release.stored_by_release import FILES
from tests.waiting import wait_until

RELEASE = "6f16b24"
SCRIPT = Path(__file__).with_name("stored_by_release.py")
OUTPUTS_OF_WAITING_JOBS = {
    "/batch": b"3\t2\n",
    "/cached": b"A B\nB C\n",
    "/csv": b"n\n1\n2\n",
    "/file": b"a\t1\nb\t1\n",
    "/fixed-out": b"k=1\nk=2\n",
    "/generated": b"0\n1\n",
    "/half-done": b"quick\t0\nslow.\t1\n",  # The map that had ended does not run again.
    "/own": b"ac",
    "/sql": b'{"id": 7}\n',
    "/table-out": b"2026-01-01\t2\n2026-01-02\t3\n",
    "/streamed": b"a\t\nb\t\n",
    "/whole": b"/fixed\t4\n",
}


def install_release(folder):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    need(archive.returncode == 0, f"a clone that has the commit {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder / "source", filter="data")
    uv, venv = [sys.executable, "-m", "uv", "--quiet"], folder / "venv"
    subprocess.run([*uv, "venv", "--python", sys.executable, venv], check=True)
    install = ["pip", "install", "--python", venv, "--constraint", "requirements.txt", ".[sql]"]
    subprocess.run([*uv, *install], cwd=folder / "source", check=True)
    return venv


def upgrade(venv):
    """Have the release's environment start this howdah, as it does after an upgrade."""
    (venv / "bin/python").unlink()
    (venv / "bin/python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    (venv / "bin/python").chmod(0o755)


@pytest.fixture
def stored(tmp_path):
    venv = install_release(tmp_path)
    shutil.copy(SCRIPT, tmp_path)
    path = f"{venv}/bin:/usr/bin:/bin"
    env = commandline.environment(PATH=path, TMPDIR=tmp_path, HADOOP_USER_NAME="ada")
    try:
        subprocess.run([venv / "bin/python", SCRIPT.name], cwd=tmp_path, env=env, check=True)
        upgrade(venv)
        yield tmp_path
    finally:
        stop_cluster(tmp_path / "cluster")


def output_of(cluster, folder):
    wait_until(lambda: cluster.fs.exists(f"{folder}/_SUCCESS"))
    return b"".join(map(cluster.fs.cat, sorted(cluster.fs.glob(f"{folder}/part-*"))))


# It is one test, since the release takes longer to install and run than all the checks do.
def test_all_that_the_release_stored_opens(stored):
    folder, ids = stored / "cluster", json.loads((stored / "ids.json").read_text())
    names = renamed.loads((stored / "names.pickle").read_bytes())  # A job may refer to any.
    assert names == {name: getattr(howdah, name) for name in names}

    shutil.copytree(folder, stored / "restored")
    (stored / "go").touch()
    start_cluster(folder)
    with howdah.connect(folder) as cluster:
        assert {path: cluster.fs.cat(path) for path in FILES} == FILES
        assert cluster.fs.cat("/user/ada/.Trash/Current/unwanted") == b"trash"
        outputs = {path: output_of(cluster, path) for path in OUTPUTS_OF_WAITING_JOBS}
        assert outputs == OUTPUTS_OF_WAITING_JOBS
        pairs = cluster.run(Job(input_format=Pairs()), "/pairs", cluster.temp())
        assert list(pairs) == [(date(2026, 1, 1), Decimal("1.50")), ((1, "a"), [{"b": None}])]
        cluster.run(Job(), "/words", "/table", overwrite=True)

    counter = ["job", "-counter", ids["/counts"], "User", "lines"]
    assert commandline.howdah(*counter, HOWDAH_CLUSTER=folder).stdout == "2\n"
    address = find_cluster(folder)
    query = f"{address.url}/api/v1/jobs?state=SUCCEEDED&search={ids['/counts']}"
    found = httpx.get(query, headers=address.access.headers, trust_env=False, timeout=60).json()
    assert [job["output"] for job in found["items"]] == ["/counts"]
    page = f"{address.url}/jobs/{ids['/counts']}"
    assert httpx.get(page, headers=address.access.headers, trust_env=False, timeout=60).is_success
    shim = [stored / "hadoop/bin/hadoop", "fs", "-cat", "/words"]
    assert subprocess.check_output(shim, env=commandline.environment()) == FILES["/words"]
    stop_cluster(folder)
    [database] = folder.rglob("jobtracker.db")
    with closing(sqlite3.connect(database)) as upgraded:  # The release refuses all above 1.
        assert upgraded.execute("PRAGMA user_version").fetchone() == (2,)

    replay = re.search(r"howdah replay (\S+)", (stored / "report").read_text())[1]
    session = commandline.howdah("replay", replay, stdin="p line\nq\n", code=1)
    assert "ZeroDivisionError" in session.stderr and "'a b'" in session.stdout

    restored = stored / "restored"
    shutil.rmtree(restored / "namenode")
    checkpoint = ["--import-checkpoint", restored / "secondarynamenode"]
    try:
        commandline.howdah("cluster", "start", "--dir", restored, *checkpoint)
        with howdah.connect(restored) as cluster:
            assert {path: cluster.fs.cat(path) for path in FILES} == FILES
    finally:
        stop_cluster(restored)
