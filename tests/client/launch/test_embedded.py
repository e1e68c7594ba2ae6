"""An embedded cluster, from the outside of the process that holds it."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.commandline import environment, write_files
from tests.gates import is_gone, wait_until_gone

CLIENT = """
    import json, logging, sys, time
    from howdah.launch.embedded import EmbeddedCluster

    logging.basicConfig(level=logging.INFO)
    cluster = EmbeddedCluster()
    try:
        for path in ("file", "folder", "link", "missing"):
            cluster.delete_on_exit(path)
        if sys.argv[1] == "started":
            cluster.start()
        print(json.dumps(sorted(sys.modules)), flush=True)
        time.sleep(600)
    except KeyboardInterrupt:
        cluster.stop()
"""


@pytest.mark.parametrize("stage", ["loading", "started"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_it_is_silent_and_leaves_nothing_however_its_client_ends(tmp_path, stage, number):
    write_files(tmp_path, {"client.py": CLIENT, "file": "", "folder/part": "", "tmp/kept": ""})
    (tmp_path / "link").symlink_to("tmp")
    with subprocess.Popen(
        [sys.executable, "client.py", stage],
        cwd=tmp_path,
        env=environment(TMPDIR=tmp_path / "tmp"),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as client:
        try:
            modules = set(json.loads(client.stdout.readline()))
            [fork_server] = psutil.Process(client.pid).children()
        finally:
            os.killpg(client.pid, number)  # As a terminal does, to all of the client's group.
        assert client.communicate() == (b"", b"")
    assert number == signal.SIGKILL or is_gone(fork_server.pid)
    wait_until_gone(fork_server.pid)
    assert {path.name for path in tmp_path.rglob("*")} == {"client.py", "tmp", "kept"}
    heavy = {"pyarrow", "numpy", "psutil"} | ({"pydantic"} if stage == "loading" else set())
    assert not heavy & modules


@pytest.mark.parametrize("args", [["--help"], ["--no-such-option"], ["examples:none", "in", "out"]])
def test_a_run_that_starts_no_job_leaves_nothing_of_its_head_start(tmp_path, args):
    command = [sys.executable, "-m", "howdah", "run", *args]
    done = subprocess.run(command, env=environment(TMPDIR=tmp_path), capture_output=True, text=True)
    assert done.returncode in (0, 2) and "Traceback" not in done.stderr, done.stderr
    assert not list(tmp_path.iterdir())


def test_a_run_has_one_fork_server_and_its_driver_collects_garbage(tmp_path):
    driver = """
        import gc, psutil

        def main(cluster, args):
            print(len(psutil.Process().children()), gc.isenabled())
    """
    write_files(tmp_path, {"driver.py": driver})
    command = [sys.executable, "-m", "howdah", "run", tmp_path / "driver.py"]
    assert subprocess.check_output(command, env=environment()) == b"1 True\n"
