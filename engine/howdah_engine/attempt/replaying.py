"""Runs the job's code again on the one record or key that an attempt failed on."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from howdah_common.errors import UsageError
from howdah_engine.columnar.columns import column_of, values_of
from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.columnar.snapshots import snapshot
from howdah_engine.job import Definition, is_batch
from howdah_engine.jobcode.loading import load_definition
from howdah_engine.protocol.messages import Culprit
from howdah_engine.python.batch_reducer import UserArrays
from howdah_engine.python.calls import check_pair, instantiate, pairs_in
from howdah_engine.python.key_groups import one_pass
from howdah_engine.python.reduce_stages import as_reducer
from howdah_engine.python.sinks import check_sortable
from howdah_engine.python.stages import mapper_of
from howdah_engine.python.user_arrays import count_pairs, typed_columns
from howdah_engine.runtime.failures import Call
from howdah_engine.runtime.task_state import TaskState
from howdah_engine.task import running


def prepare_replay(
    package_folder: Path, culprit: Culprit, conf: Mapping[str, str], params: Mapping[str, str]
) -> Callable[[], list[tuple[Any, Any]]]:
    """Load the job, and return a function that makes the failed call and returns its pairs."""
    if not culprit.replay:
        raise UsageError(
            "This record cannot be replayed: it could not be parsed, or was too large to keep. To "
            "debug the whole job, run it with --local."
        )
    definition = load_definition(package_folder, dict(conf))
    job, call = definition.job, Call.unpack(culprit.replay)
    is_shuffled = job.needs_reducers or conf.get("mapreduce.job.reduces", "0") != "0"
    # These are made here, or the debugger would stop in the code that pydantic generates.
    scratch = tempfile.TemporaryDirectory(prefix="howdah-replay-")
    state = TaskState("replay", dict(conf), dict(params), job, Path(scratch.name), write=None)
    state.input_path = call.input_path

    def replay() -> list[tuple[Any, Any]]:
        with scratch, running(state):
            return _run(definition, call, is_shuffled)

    return replay


def _run(definition: Definition, call: Call, is_shuffled: bool) -> list[tuple[Any, Any]]:
    job = definition.job
    if call.role == "mapper":
        mapper = mapper_of(definition, call.input_index)
        result = instantiate(mapper)[0](call.argument)
        if is_batch(mapper):
            return _batch_pairs(result, call.role)
    elif call.values is None:
        return [(call.argument, getattr(job, call.role)(call.argument))]
    else:
        function = instantiate(as_reducer(getattr(job, call.role)))[0]
        if is_batch(getattr(job, call.role)):
            starts = np.array([0, len(call.values)])
            group = PairBatch(Keys.of([call.argument]), column_of(call.values), starts=starts)
            return _batch_pairs(function(*UserArrays().of(group)), call.role)
        inputs: list[Any] = call.values if definition.joined else [call.values]
        inputs[-1] = one_pass(iter(inputs[-1]))
        order = definition.argument_order() if definition.joined else [0]
        result = function(call.argument, *(inputs[number] for number in order))
    pairs = []
    for pair in pairs_in(result, call.role):
        check_pair(pair, call.role)
        if is_shuffled and call.role == "mapper":
            check_sortable(pair[0], pair[1], job.order_values_by)
        pairs.append(snapshot(tuple(pair))[0])
    return pairs


def _batch_pairs(result: Any, role: str) -> list[tuple[Any, Any]]:
    found = typed_columns(result[0], result[1], False) if count_pairs(result, role) else None
    return list(zip(*map(values_of, found), strict=True)) if found else []
