"""Runs a job on records that are given as a list."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from howdah.launch.inline import InlineCluster
from howdah.session.cluster import Cluster, Overrides
from howdah.session.inputs import Input
from howdah.session.submitter import Session
from howdah_engine.formats import Generated
from howdah_engine.job import Job


class _Records(Generated):
    def __init__(self, records: Iterable[Any]) -> None:
        super().__init__(parts=1)
        self._records = list(records)

    def generate(self, part: int) -> Iterable[Any]:
        return self._records


def _are_inputs(named: Mapping[Any, Any]) -> bool:
    return all(isinstance(own, Input | list) for own in named.values())


def _input_of(own: Input | list[Any]) -> Input:
    """A list holds records here, even if they are text."""
    own = own if isinstance(own, Input) else Input(own)
    return replace(own, path=None, format=_Records(own.path)) if isinstance(own.path, list) else own


def run_on_records(job: Job, records: Iterable[Any]) -> list[tuple[Any, Any]]:
    with Cluster(Session(InlineCluster(None, {}), {}), Overrides()) as cluster:
        if isinstance(records, Mapping) and records and _are_inputs(records):
            inputs = {name: _input_of(own) for name, own in records.items()}
            return list(cluster.run(job, inputs, cluster.temp()))
        return list(cluster.run(replace(job, input_format=_Records(records)), None, cluster.temp()))
