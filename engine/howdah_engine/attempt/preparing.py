"""Gets an attempt ready: loads its job, picks the stages for that kind, and builds its parts."""

from collections.abc import Callable
from functools import partial
from typing import Any

from howdah_engine.attempt.csv_copy import keeping_apostrophes
from howdah_engine.job import Definition
from howdah_engine.jobcode.loading import load_definition, set_job_variables
from howdah_engine.kernels.arrays import show_pandas_to_arrow
from howdah_engine.plan.input_types import InputTypes
from howdah_engine.plan.planning import job_conf
from howdah_engine.protocol.messages import Assignment, Kind
from howdah_engine.protocol.package import PackageManifest
from howdah_engine.protocol.position import PositionNote
from howdah_engine.protocol.settings import EngineSettings
from howdah_engine.python.stages import PythonStages
from howdah_engine.runtime.budget import Budget
from howdah_engine.runtime.context import Context
from howdah_engine.runtime.host import Host
from howdah_engine.runtime.input import InputCursor
from howdah_engine.runtime.output import AttemptOutput
from howdah_engine.runtime.progress import ProgressMeter
from howdah_engine.runtime.scratch import ScratchSpace
from howdah_engine.runtime.skipping import Skipping
from howdah_engine.runtime.task_state import TaskState
from howdah_engine.runtime.timer import UserCodeTimer
from howdah_engine.shuffle.stages import Stages


def prepare(assignment: Assignment, host: Host) -> tuple[Context, Callable[[], Stages]]:
    """The attempt's parts, and a function that makes its stages. This runs the job's file."""
    warnings: list[str] = []
    definition, make_stages = _load(assignment, host, warnings.append)
    if assignment.kind is Kind.PLAN:
        conf = job_conf(assignment, definition.job)
        assignment = assignment.model_copy(update={"conf": conf, "careful": True})
    elif not assignment.reducers:
        definition = keeping_apostrophes(definition)
    context = _build_context(assignment, host, definition, warnings)
    return context, partial(make_stages, context)


def _load(
    assignment: Assignment, host: Host, warn: Callable[[str], None]
) -> tuple[Definition, Callable[[Context], Stages]]:
    manifest = PackageManifest.read(host.package_folder)
    conf, kind = {**host.node_conf, **assignment.conf}, assignment.kind
    if manifest.streaming:
        # Python jobs do not pay for importing Streaming.
        from howdah_engine.streaming.job import load_streaming_job

        set_job_variables(manifest, conf, kind, warn)
        return load_streaming_job(manifest.streaming, conf)
    if manifest.needs_pandas:
        show_pandas_to_arrow()
    return load_definition(host.package_folder, conf, kind, assignment.index, warn), PythonStages


def _build_context(
    assignment: Assignment, host: Host, definition: Definition, warnings: list[str]
) -> Context:
    job, folder = definition.job, host.scratch_folder
    settings = EngineSettings.from_conf(assignment.conf)
    progress, timer = ProgressMeter(), UserCodeTimer()
    output = None
    if assignment.kind is not Kind.PLAN:
        input_type = partial(InputTypes(host.fs, definition, progress).for_task, assignment)
        output = AttemptOutput(
            host.fs, assignment, job.output_format, job.outputs, folder, progress.tick, input_type
        )

    def write_named(name: str, keys: list[Any], values: list[Any]) -> None:
        if output:
            with timer.engine_code():
                output.write_named(name, keys, values)

    task = TaskState(
        assignment.attempt_id,
        _task_conf(assignment),
        {**job.params, **assignment.params},
        job.outputs,
        write_named,
        folder,
        settings.max_counters,
    )
    return Context(
        assignment=assignment,
        host=host,
        definition=definition,
        budget=Budget.of(settings, assignment.kind, assignment.maps),
        progress=progress,
        timer=timer,
        scratch=ScratchSpace(folder),
        task=task,
        input=InputCursor(task),
        output=output,
        position_note=PositionNote(folder if assignment.careful else None),
        skipping=Skipping(assignment, host, job.skip_bad_records),
        warnings=warnings,
    )


def _task_conf(assignment: Assignment) -> dict[str, str]:
    task_id = assignment.attempt_id.rpartition("_")[0].replace("attempt", "task", 1)
    return {
        **assignment.conf,
        "mapreduce.job.id": assignment.job_id,
        "mapreduce.job.user.name": assignment.user,
        "mapreduce.job.maps": str(assignment.maps),
        "mapreduce.job.reduces": str(assignment.reducers),
        "mapreduce.task.id": task_id,
        "mapreduce.task.attempt.id": assignment.attempt_id,
        "mapreduce.task.partition": str(assignment.index),
        "mapreduce.task.ismap": str(assignment.kind is not Kind.REDUCE).lower(),
        "mapreduce.output.fileoutputformat.outputdir": assignment.output,
    }
