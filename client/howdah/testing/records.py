"""Runs a job on records that are given as a list."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from howdah.launch.inline import InlineCluster
from howdah.session.cluster import Cluster, Overrides
from howdah.session.submitter import Session
from howdah_engine.formats import Generated
from howdah_engine.job import Job


class _Records(Generated):
    def __init__(self, records: Iterable[Any]) -> None:
        super().__init__(parts=1)
        self._records = list(records)

    def generate(self, part: int) -> Iterable[Any]:
        return self._records


def run_on_records(job: Job, records: Iterable[Any]) -> list[tuple[Any, Any]]:
    with Cluster(Session(InlineCluster(None, {}), {}), Overrides()) as cluster:
        return list(cluster.run(replace(job, input_format=_Records(records)), None, cluster.temp()))
