"""Runs a job in a unit test. The pytest fixtures are in `howdah.testing.fixtures`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from howdah_engine.job import Job

__all__ = ["run"]


def run(job: "Job", records: Iterable[Any]) -> list[tuple[Any, Any]]:
    """Run `job` on `records` in this process, and return its output's pairs, in order.

    The records are what the job's input format would give. The job is packaged, sorted and
    retried as on a cluster, and a failure raises `howdah.JobFailed`. For a join, give a dict with
    each input's records, as a list or as `Input(records, key=...)`.
    """
    # pytest loads this package at every start, for the fixtures.
    from howdah.testing.records import run_on_records

    return run_on_records(job, records)
