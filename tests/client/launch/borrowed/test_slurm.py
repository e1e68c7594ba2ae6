"""Workers borrowed from a real Slurm."""

import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.client.launch.borrowed.story import (
    BOOKS,
    COUNTS,
    howdahs,
    running,
    said,
    tell_story,
    waiting_for,
    workers,
)
from tests.commandline import HOWDAH, environment, howdah, output_lines, write_files
from tests.outside.s3 import Folder, s3_server
from tests.outside.slurm import slurm
from tests.waiting import wait_until

COUNT = ("run", "examples:wordcount")
ONE_SLOT = "mapreduce.tasktracker.map.tasks.maximum=1"
GRANT = """
    import os, time
    from howdah import Job, task
    from howdah_jobtracker.client import JobClient

    def mapper(line):
        yield os.environ["SLURM_JOB_ID"], task.conf["mapreduce.map.memory.mb"]

    def main(cluster, args):
        address = cluster._session.address
        jobs = JobClient(address.url, address.access)
        while len(trackers := jobs.trackers()) < int(args[0]):
            time.sleep(0.05)
        print(*sorted(f"{t.node[:2]}:{t.map_slots}" for t in trackers))
        print(*set(cluster.run(Job(mapper=mapper), "in/a", cluster.temp())).pop())
"""


@pytest.fixture(scope="module")
def _servers(tmp_path_factory):
    """The S3 server idles as it starts, so it does that while other tests run."""
    with slurm() as system, ExitStack() as stack, ThreadPoolExecutor() as pool:
        yield system, pool.submit(stack.enter_context, s3_server(tmp_path_factory.mktemp("s3")))


@pytest.fixture
def system(_servers, tmp_path):
    write_files(tmp_path, BOOKS)
    system, _ = _servers
    yield system
    wait_until(lambda: not queue(system) and not howdahs(system))


@pytest.fixture
def server(_servers):
    return _servers[1].result()


def queue(system):
    return system.call("squeue", "--noheader", "--all", "--format=%i").split()


def run(system, folder, *args, code=0, **variables):
    return howdah(*args, "--on", "slurm", cwd=folder, code=code, **system.variables, **variables)


def test_a_connections_life(system, tmp_path):
    def listings():
        return system.call("scontrol", "-dd", "show", "job") + system.call("squeue", "-o", "%all")

    def preempt(worker):
        system.call("scancel", worker.environ()["SLURM_JOB_ID"])

    tell_story(system, tmp_path, preempt, listings)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_queued_requests_say_what_they_wait_for_and_end_with_the_client(system, tmp_path, number):
    words = "Waiting for Slurm to start a worker: PartitionDown"
    with waiting_for(system, tmp_path, "partition=closed", words) as client:
        wait_until(lambda: len(queue(system)) == 2)
        client.send_signal(number)
        client.wait()
        assert number == signal.SIGKILL or not queue(system)


def test_a_streaming_job_starts_with_the_first_worker_that_arrives(system, tmp_path):
    job = ["-input", "in", "-output", "out", "-mapper", "tr ' ' '\\n'", "-reducer", "uniq -c"]
    whole_node = ["--workers", 3, "--worker-option=exclusive", "--worker-option=-w n2"]
    run(system, tmp_path, "streaming", *whole_node, *job, SBATCH_WAIT="1")
    assert ["\t".join(line.split()[::-1]) for line in output_lines(tmp_path / "out")] == COUNTS


def test_slots_and_memory_follow_the_grant(system, tmp_path):
    write_files(tmp_path, {"grant.py": GRANT})
    job = ["run", "grant.py", 1, "--workers", 1, "--worker-option", "cpus-per-task=2"]
    for memory_mb, slots, limit_mb in [(1192, 2, 500), (600, 1, 408)]:
        printed = run(system, tmp_path, *job, "--worker-option", f"mem={memory_mb}").stdout.split()
        assert (printed[0][3:], printed[2]) == (str(slots), str(limit_mb))


def test_inside_an_allocation_it_uses_that(system, tmp_path):
    write_files(tmp_path, {"grant.py": GRANT})
    script = f"""
        echo $SLURM_JOB_ID
        {HOWDAH} run grant.py 2 --on slurm
        srun -N1 -n1 {HOWDAH} run grant.py 3 --on slurm --workers 3
        {HOWDAH} run grant.py 5 --on slurm --workers 5
    """
    command = ["salloc", "--nodes=2", "--ntasks-per-node=2", "sh", "-c", script]
    with running(system, tmp_path, *command) as client:
        printed = client.stdout.read().decode().splitlines()
    assert len(printed) == 5, said(tmp_path)
    job, whole, first, shared, second = printed
    assert (whole, shared) == ("n1:2 n2:2", "n1:1 n1:1 n2:2")
    assert first == f"{job} 1904" and second.split()[0] == job  # Two cores have 4000 MiB.
    assert "has 4 CPUs, too few for 5 workers" in said(tmp_path)


def test_a_run_that_is_out_of_time_goes_on_in_the_next_allocation(system, tmp_path):
    """At its time limit, Slurm sends the client and the workers the same signal as here."""
    job = f"""
        import os
        from howdah import Job

        def reducer(word, counts):
            open("{tmp_path}/waiting", "w").close()
            while not os.system("test -e {tmp_path}/gate && sleep 0.05"):
                pass
            yield word, sum(counts)

        job = Job(mapper=lambda line: [(word, 1) for word in line.split()], reducer=reducer)
    """
    write_files(tmp_path, {"job.py": job, "gate": ""})
    command = f"{HOWDAH} run job.py in out --on slurm --split-size=950"
    script = f"exec {command} -Dhowdah.resume.keep.after.ms=0"
    options = ["--nodes=2", f"--chdir={tmp_path}", f"--export=ALL,HOWDAH_CACHE_DIR={tmp_path}/kept"]
    first = system.call("sbatch", "--parsable", *options, "--wrap", script).strip()
    wait_until((tmp_path / "waiting").exists)
    system.call("scancel", first)
    wait_until(lambda: not queue(system))
    (tmp_path / "gate").unlink()
    system.call("sbatch", *options, "--output=second", "--wrap", f"{command} --resume")
    wait_until(lambda: not queue(system))
    told = (tmp_path / "second").read_text()
    assert re.search(r"Reused +(\d+) of \1 maps", told), told
    assert output_lines(tmp_path / "out") == COUNTS


def test_a_refusal_comes_before_any_job(system, tmp_path):
    told = run(system, tmp_path, *COUNT, "in", "out", "--worker-option", "partition=$(id)", code=2)
    assert "invalid partition specified: $(id)" in told.stderr and "Running" not in told.stderr


def test_a_worker_that_can_never_start_ends_the_job_with_its_cause(system, tmp_path):
    (python := system.unshared / "python").unlink(missing_ok=True)
    python.symlink_to(sys.executable)
    program = "import sys; sys.executable = sys.argv.pop(1); import howdah.__main__ as m; m.main()"
    command = [sys.executable, "-c", program, python, *COUNT, "in", "out", "--on", "slurm"]
    variables = environment(**system.variables)
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 1 and "No worker could run on Slurm, in 3 tries" in done.stderr
    assert f"{python}: not found" in done.stderr and "that the nodes can run" in done.stderr


def test_what_only_looks_shared_is_named(system, tmp_path):
    driver = """
        import howdah
        from howdah.examples.wordcount import job

        def main(cluster, args):
            for paths in [(args[0], "out"), ("in", cluster.temp())]:
                try:
                    cluster.run(job, *paths)
                except howdah.JobFailed as error:
                    print(error)
    """
    write_files(tmp_path, {"driver.py": driver})
    write_files(system.unshared, {"book": "The nodes have this folder, but it is empty.\n"})
    temps = f"howdah.borrow.temp.dir={system.unshared}"
    told = run(system, tmp_path, "run", "driver.py", system.unshared, "-D", temps).stdout
    assert f"cannot see the input {system.unshared}/book." in told
    assert "set howdah.borrow.temp.dir to a shared folder" in told
    assert not list(system.unshared.glob(".howdah-*"))


def test_a_latecomer_that_lacks_a_path_does_not_undo_the_others_work(system, tmp_path):
    job = f"""
        import os, time
        from howdah import Job, task

        def mapper(line):
            assert os.path.getsize("side") == 9_000_000  # It came from the client, in pieces.
            while "_m_000000_" not in task.attempt_id and not os.path.exists("{tmp_path}/open"):
                open("{tmp_path}/waiting", "w").close()
                time.sleep(0.05)
            yield from ((word, 1) for word in line.split())

        job = Job(mapper=mapper, reducer=sum)
    """
    write_files(tmp_path, {"job.py": job})
    write_files(system.unshared, {"side": os.urandom(9_000_000)})
    output, side = system.unshared / "late", system.unshared / "side"
    command = ["run", "job.py", "in", output, "--on", "slurm", "--split-size=950", "--file", side]
    in_n1 = ["nsenter", "--mount", f"--target={system.daemons[-2].pid}"]
    subprocess.run([*in_n1, "umount", system.unshared], check=True)
    system.call("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=test")
    try:
        with running(
            system, tmp_path, HOWDAH, *command, "--worker-option=-c2", "-D", ONE_SLOT
        ) as client:
            wait_until((tmp_path / "waiting").exists)
            system.call("scontrol", "update", "NodeName=n2", "State=RESUME")
            wait_until(lambda: f"client's folder for the output {output}" in said(tmp_path))
            (tmp_path / "open").touch()
            assert client.wait() == 0, said(tmp_path)
    finally:
        subprocess.run([*in_n1, "mount", "-t", "tmpfs", "none", system.unshared], check=True)
    assert output_lines(output) == COUNTS


def test_a_killed_worker_leaves_no_scratch_and_a_used_ticket_opens_nothing(system, tmp_path):
    driver = "def main(cluster, args):\n    cluster.url\n    import time; time.sleep(600)\n"
    write_files(tmp_path, {"driver.py": driver})
    command = [HOWDAH, "run", "driver.py", "--on=slurm", "--workers=1", "--worker-option=-wn1"]
    with running(system, tmp_path, *command):
        [key] = wait_until(lambda: list(tmp_path.glob("tmp/howdah-worker-*/certificate.pem")))
        script = system.call("scontrol", "write", "batch_script", queue(system)[0], "-")
        again = [sys.executable, "-m", "howdah.launch.borrowed.worker", "--cores=1"]
        ticket = next(line for line in script.splitlines() if line.startswith("{"))
        done = subprocess.run(again, input=ticket, capture_output=True, text=True)
        assert done.returncode == 1 and "ticket has been used" in done.stderr
        [worker] = workers(system)
        whole = [worker, *worker.children(recursive=True)]
        for number in (signal.SIGSTOP, signal.SIGKILL):  # So none of them can clear up.
            for process in whole:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)
        wait_until(lambda: not key.parent.exists() and "is being replaced" in said(tmp_path))


def test_from_s3_to_s3_with_temps_there_too(system, server, tmp_path):
    driver = """
        from howdah import Job
        from howdah.examples.wordcount import job

        def main(cluster, args):
            cluster.run(Job(reducer=sum), cluster.run(job, args[0], cluster.temp()), args[1])
    """
    write_files(tmp_path, {"driver.py": driver})
    lake = Folder(server, "lake", "")
    for name, text in BOOKS.items():
        lake.put(name, text)
    options = ["--workers", 2, "-D", "howdah.borrow.temp.dir=s3://lake/tmp"]
    for job, output in [("examples:wordcount", "clean"), ("driver.py", "chained")]:
        paths = ["s3://lake/in/", f"s3://lake/{output}/"]
        run(system, tmp_path, "run", job, *paths, *options, **server.env)
        assert lake.get(f"{output}/part-00000").decode().splitlines() == COUNTS
    wrong = ["s3://lake/in/", "out", "--worker-option", "export=ALL,AWS_SECRET_ACCESS_KEY=no"]
    told = run(system, tmp_path, *COUNT, *wrong, code=1, **server.env).stderr
    assert "It cannot use s3://lake/in" in told
    assert not lake.names("tmp") and not lake.open_uploads()
