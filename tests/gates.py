"""Gates at which tasks wait, so that a fault lands at a known step."""

import json
import os
import time
from pathlib import Path
from types import SimpleNamespace

import psutil

from howdah import task
from tests.waiting import wait_until


class Gate:
    """A task calls `wait`, which is a closure so that it travels with a job."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

        def wait(label="", **facts):
            attempt = task.attempt_id
            facts |= {"label": label, "attempt": attempt, "pid": os.getpid(), "cwd": os.getcwd()}
            (folder / f"{attempt}.new").write_text(json.dumps(facts))
            (folder / f"{attempt}.new").replace(folder / f"{attempt}.json")
            while not ((folder / "open").exists() or (folder / f"open-{attempt}").exists()):
                task.status("at the gate")
                time.sleep(0.02)

        self.wait = wait

    def arrivals(self, count=1):
        """The attempts that have come, by id, once there are `count` of them."""
        wait_until(lambda: len(list(self.folder.glob("*.json"))) >= count)
        files = sorted(self.folder.glob("*.json"))
        arrivals = [SimpleNamespace(**json.loads(file.read_text())) for file in files]
        for arrival in arrivals:
            arrival.job_folder = Path(arrival.cwd).parent.parent
        return arrivals

    def open(self, arrival=None):
        (self.folder / (f"open-{arrival.attempt}" if arrival else "open")).touch()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until_gone(*pids):
    wait_until(lambda: all(map(is_gone, pids)))
