"""Workers on Spark: each is a job of one long task, which ends with the client's application."""

import os
import re
import secrets
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from howdah.launch import bootstrap
from howdah.launch.launchers import task
from howdah.launch.launchers.base import (
    DEFAULT_WORKERS,
    Launcher,
    Lease,
    assignments,
    check_answers,
)
from howdah_common.errors import Unavailable, UsageError
from howdah_common.libraries.bundle import make_bundle
from howdah_common.threads import in_thread

ADVICE = "Check that it runs, and name it as its own page does: --on spark://HOST:7077."
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_BAD_PYTHON = re.compile("PYTHON_VERSION_MISMATCH|different version|Cannot run program|from python")


class SparkLauncher(Launcher):
    system = "Spark"

    def __init__(self, on: Any, workers: int | None, options: Sequence[str]) -> None:
        """`on` is a SparkSession, a master's URL, or "" for the one that Spark is set up with."""
        try:
            from pyspark import cloudpickle
            from pyspark.sql import SparkSession
        except ImportError:
            raise UsageError(
                "--on spark needs pyspark. Install it at the cluster's version: "
                "pip install pyspark==VERSION"
            ) from None
        for module in (task, bootstrap):
            cloudpickle.register_pickle_by_value(module)
        bundle = make_bundle()
        self.workers = workers or DEFAULT_WORKERS
        self._groups: set[str] = set()
        given = assignments(options, "spark.task.cpus=4")
        session = SparkSession.getActiveSession() if on == "" else on
        self._is_ours = session is None or isinstance(session, str)
        if self._is_ours:
            self._context = self._connect(on, given)
        elif given:
            raise UsageError("A SparkSession's settings are fixed. Give them to its builder.")
        elif hasattr(session, "sparkContext"):
            self._context = session.sparkContext
        else:
            raise UsageError(
                "A Spark Connect session cannot run workers. Pass a classic SparkSession, or the "
                'master\'s URL: on="spark://HOST:7077".'
            )
        # It travels apart from the ticket, since Spark writes a closure of over 1 MiB to its disks.
        self._bundle = self._context.broadcast(bundle)

    def _connect(self, master: str, given: dict[str, str]) -> Any:
        from pyspark import SparkConf, SparkContext

        if master:
            check_answers("Spark's master", master.removeprefix("spark://").split(","), ADVICE)
        cores = given.get("spark.task.cpus") or given.get("spark.executor.cores", "1")
        if not cores.isdecimal():
            raise UsageError(f"spark.task.cpus is a number of cores, not {cores!r}.")
        settings = {
            "spark.app.name": "howdah",
            "spark.cores.max": str(self.workers * int(cores)),  # Or else it takes every core.
            "spark.executor.cores": cores,
            "spark.task.cpus": cores,
            "spark.log.level": "OFF",
            "spark.ui.showConsoleProgress": "false",
        } | ({"spark.master": master} if master else {})
        try:
            context = SparkContext(conf=SparkConf().setAll(list((settings | given).items())))
        except Exception as error:  # noqa: BLE001 - pyspark and py4j share no base class.
            if "already" in str(error) or "multiple" in str(error):
                advice = "Pass the SparkSession that this program has: connect(on=spark)."
            else:
                advice = "Check that `pyspark` starts here, with Java, and the worker options."
            raise Unavailable(f"Spark did not start: {_cause(error)} {advice}") from None
        if context.master == "local[*]" and "spark.master" not in given:  # Spark's own default.
            context.stop()
            raise UsageError(
                "Spark is set up with no cluster, so it has only this machine to lend. Name the "
                "master, as in --on spark://HOST:7077, or leave out --on to run here."
            )
        return context

    def start(self, seat: int, ticket: str) -> Lease:
        group = f"howdah-{secrets.token_hex(4)}"
        ended = in_thread(partial(self._run, group, _in_executor(self._bundle, ticket)))
        return Lease(ended, partial(self._cancel, group))

    def _run(self, group: str, work: Callable[[int], str]) -> str:
        self._groups.add(group)
        try:
            self._context.setJobGroup(group, "howdah worker", interruptOnCancel=True)
            return str(self._context.parallelize([0], 1).map(work).collect()[0])
        except Exception as error:  # noqa: BLE001 - pyspark and py4j share no base class.
            cause = f"Spark says: {_cause(error)}"
            if _BAD_PYTHON.search(str(error)):
                return f"{cause} Set PYSPARK_PYTHON to a Python {PYTHON} that the executors have."
            return cause
        finally:
            self._groups.remove(group)

    def _cancel(self, group: str) -> None:
        if group in self._groups:
            self._context.cancelJobGroup(group)

    def waiting_for(self) -> str:
        status = self._context.statusTracker()
        jobs = (job for group in list(self._groups) for job in status.getJobIdsForGroup(group))
        stages = (s for info in map(status.getJobInfo, jobs) if info for s in info.stageIds)
        if any(info and info.numActiveTasks for info in map(status.getStageInfo, stages)):
            return "Waiting for a worker to start on Spark. A node that lacks howdah installs it."
        return (
            f"Waiting for Spark to grant {self._context.applicationId} an executor with a free "
            f"core. The page of {self._context.master} shows what is free."
        )

    def close(self) -> None:
        if self._is_ours:
            self._context.stop()


def _in_executor(bundle: Any, ticket: str) -> Callable[[int], str]:
    """Spark logs no closure, unlike its properties and its executors' variables."""
    run_worker = task.run_worker

    def work(_: int) -> str:
        from pyspark import TaskContext

        context = TaskContext.get()
        assert context
        if context.attemptNumber():  # Its ticket is used up.
            return "Spark lost its task."
        scratch = os.environ.get("SPARK_LOCAL_DIRS", "").partition(",")[0]
        memory_mb = int(os.environ.get("PYSPARK_EXECUTOR_MEMORY_MB", 0))
        return run_worker(bundle.value, ticket, context.cpus(), memory_mb, scratch)

    return work


def _cause(error: Exception) -> str:
    """Pick the line that matters from a trace of both Python and Java."""
    text = str(error)
    in_python = re.findall(r"^[\w.]+Error: (.*)", text, re.MULTILINE)
    in_python += re.findall(r"Error from python worker:\s+(.*)", text)  # It could not start.
    in_java = re.findall(r"^: (.*)", text, re.MULTILINE)
    return " ".join((in_python or in_java or [text])[0].split())[:600].rstrip(".:") + "."
