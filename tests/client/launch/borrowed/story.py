"""What must hold on every system, told as one connection's life, since some are slow to start."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from uv import find_uv_bin

from tests.commandline import HOWDAH, environment, output_lines, write_files
from tests.waiting import wait_until
from tests.wheels import make_wheel, own_settings, python_lacking

BOOKS = {f"in/{name}": "to be or not to be\n" * 50 for name in "abcd"}
COUNTS = ["be\t400", "not\t200", "or\t200", "to\t400"]

CLIENT = """
    import gc, json, os, sys, time
    import howdah
    from howdah import Job, task
    from howdah.launch.borrowed.pool import Worker
    from howdah_jobtracker.client import JobClient

    on, unshared, wheel = sys.argv[1:]
    here = os.getcwd()

    def say(**facts):
        print(json.dumps(facts), flush=True)

    def words(line):
        for word in line.split():
            yield word, 1

    def words_by_library(line):
        import tiny
        yield from words(line)

    def gated(gate):
        def mapper(line):
            open(f"{here}/{gate}-{task.attempt_id}", "w").close()
            while not os.path.exists(f"{here}/{gate}"):
                task.status("at the gate")
                time.sleep(0.05)
            yield from words(line)

        # A lost worker must use up none of a task's attempts.
        conf = {"mapred.max.split.size": 950, "mapreduce.map.maxattempts": 1}
        return Job(mapper=mapper, reducer=sum, reducers=2, conf=conf)

    def failing(line):
        print("last words in", sys.prefix)
        raise KeyError("no such page")

    def report_of(*job):
        try:
            cluster.run(*job)
        except howdah.JobFailed as error:
            return error

    if on == "session":
        from pyspark.sql import SparkSession
        on = SparkSession.builder.master(os.environ["MASTER"]).getOrCreate()
    conf = {"howdah.borrow.scratch.dir": f"{here}/scratch"}
    with howdah.connect(on=on, workers=2, conf=conf) as cluster:
        address = cluster._session.address
        jobs = JobClient(address.url, address.access)
        count = Job(mapper=words, reducer=sum)
        needy = Job(mapper=words_by_library, reducer=sum, requirements=[wheel])
        cluster.run(Job(reducer=sum), cluster.run(needy, "in", cluster.temp()), "chained")
        lines = howdah.Records(["to be", "to"])
        assert dict(cluster.run(count, lines, cluster.temp())) == {"be": 1, "to": 2}
        failed = report_of(Job(mapper=failing), "in/a", "failed")
        say(
            unseen_input=str(report_of(count, f"{unshared}/in", "unseen")),
            unseen_output=str(report_of(count, "in", f"{unshared}/out")),
            report=str(failed),
            log=jobs.log(failed.job.failure.attempt_id).data.decode(),
            token=address.access.token,
            tickets=[each.password for each in gc.get_objects() if type(each) is Worker],
        )
        handle = cluster.submit(gated("first"), "in", "survived")
        handle.wait()
        say(nodes=sorted({attempt.node for attempt in handle.attempts()}))
        cluster.run(gated("never"), "in", "abandoned")
"""


def nodes_python(folder):
    """It lacks howdah, but has all that howdah depends on."""
    python = python_lacking(folder / "python", "howdah")
    python.with_name("uv").symlink_to(find_uv_bin())
    return python


@contextmanager
def running(system, folder, *command, **variables):
    """A client, whose stderr goes to a file. It is killed with SIGKILL."""
    variables = environment(**system.variables | variables, TMPDIR=folder / "tmp")
    (folder / "tmp").mkdir(exist_ok=True)
    with (
        open(folder / "stderr", "w") as stderr,
        subprocess.Popen(
            command, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=stderr
        ) as client,
    ):
        try:
            yield client
        finally:
            client.kill()


def said(folder):
    return (folder / "stderr").read_text()


def workers(system):
    found = []
    for process in system.processes():
        with suppress(psutil.Error):
            if process.cmdline()[1:4] == ["-P", "-m", "howdah.launch.borrowed.worker"]:
                found.append(process)
    return found


def howdahs(system):
    """Its workers, their tasks, and the sweeper."""
    found = []
    for process in system.processes():
        with suppress(psutil.Error):
            if " -m howdah" in " ".join(process.cmdline()):
                found.append(process)
    return found


def tell_story(system, folder, preempt, listings=lambda: "", on=None):
    """`preempt` takes a worker's process. `listings` gives what the system shows of its work."""
    write_files(folder, {"client.py": CLIENT, **BOOKS})
    write_files(system.unshared, BOOKS)
    wheel = make_wheel(system.unshared / "wheels", "tiny")
    command = [sys.executable, "client.py", on or system.on, system.unshared, wheel]
    with running(system, folder, *command, MASTER=system.on, **own_settings(folder)) as client:

        def hear():
            # Ray prints a worker's death on stdout.
            line = next((line for line in client.stdout if line.startswith(b"{")), None)
            return json.loads(line or pytest.fail(said(folder)))

        facts = hear()
        assert output_lines(folder / "chained") == COUNTS
        assert f"cannot see the input {system.unshared}/in." in facts["unseen_input"]
        assert f"for the output {system.unshared}/out." in facts["unseen_output"]
        assert "_p_" in facts["unseen_input"] and "_p_" in facts["unseen_output"]  # No map ran.
        for part in ("KeyError: 'no such page'", "in/a, line 1", "last words", "howdah replay"):
            assert part in facts["report"]
        assert "last words" in facts["log"]

        wait_until(lambda: len(list(folder.glob("first-*"))) >= 2, 150)
        keys = [file.read_text().splitlines()[1] for file in folder.glob("scratch/*/cert*.pem")]
        assert len(keys) == 2
        public, private = _all_that_shows(system)
        public += (listings() + said(folder)).encode()
        assert not any(secret.encode() in public + private for secret in [facts["token"], *keys])
        assert facts["tickets"] and not any(each.encode() in public for each in facts["tickets"])

        before = workers(system)
        preempt(before[0])
        wait_until(lambda: len(now := workers(system)) == 2 and before[0] not in now, 150)
        wait_until(lambda: len(list(folder.glob("first-*"))) >= 3, 150)
        (folder / "first").touch()
        assert len(hear()["nodes"]) == 3
        assert sorted(output_lines(folder / "survived")) == COUNTS
        assert "is lost, and is being replaced" in said(folder)

        wait_until(lambda: list(folder.glob("never-*")))
        assert len(list(folder.glob(".howdah-*"))) == 2  # The temps, and the job's work folder.
    wait_until(lambda: not howdahs(system))
    assert not [*folder.glob(".howdah-*"), *folder.glob("scratch/*"), *folder.glob("tmp/howdah-*/")]
    assert not any((folder / name).exists() for name in ("unseen", "failed", "abandoned"))
    return facts


def _all_that_shows(system):
    """Every command line and environment, and all that the system has stored or logged.

    The files that Slurm keeps for their owner alone, its batch scripts, are returned apart.
    """
    files = [Path(f"/proc/{p.pid}/{f}") for p in system.processes() for f in ("cmdline", "environ")]
    files += (Path(at, name) for at, _, names in os.walk(system.folder) for name in names)
    public, private = [], []
    for file in files:
        with suppress(OSError):
            is_private = file.name.endswith("script") and not file.stat().st_mode & 0o077
            (private if is_private else public).append(file.read_bytes() if file.is_file() else b"")
    return b"".join(public), b"".join(private)


@contextmanager
def waiting_for(system, folder, option, words):
    """A command that says `words` as it waits for workers that never come. It is then killed."""
    write_files(folder, BOOKS)
    job = ["run", "examples:wordcount", "in", "out", "--on", system.on, "--worker-option", option]
    with running(system, folder, HOWDAH, *job) as client:
        wait_until(lambda: words in said(folder) or client.poll() is not None)
        assert client.poll() is None, said(folder)
        yield client
    wait_until(lambda: not howdahs(system))
