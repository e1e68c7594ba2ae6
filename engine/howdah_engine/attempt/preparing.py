"""Gets an attempt ready: loads its job, picks the stages for that kind, and builds its parts."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from time import process_time

from howdah_engine.formats import JsonLines, Parquet
from howdah_engine.formats.csv.format import for_copying
from howdah_engine.job import Definition
from howdah_engine.jobcode.loading import load_definition, set_job_variables
from howdah_engine.kernels.arrays import show_pandas_to_arrow
from howdah_engine.plan.input_types import task_input_type
from howdah_engine.plan.planning import job_conf
from howdah_engine.protocol.messages import Assignment, Kind
from howdah_engine.protocol.package import PackageManifest
from howdah_engine.protocol.settings import VISIBLE_GPUS
from howdah_engine.python.stages import PythonStages
from howdah_engine.runtime.context import Context
from howdah_engine.runtime.host import Host
from howdah_engine.shuffle.stages import Stages

Loaded = tuple[Definition, Callable[[Context], Stages]]
Loader = Callable[[Assignment, Host, Callable[[str], None]], Loaded]


def prepare(
    assignment: Assignment, host: Host, loader: Loader | None = None
) -> tuple[Context, Callable[[], Stages]]:
    """The attempt's parts, and a function that makes its stages. This runs the job's file."""
    warnings: list[str] = []
    start_s = process_time()
    definition, make_stages = (loader or load)(assignment, host, warnings.append)
    host.note_load(process_time() - start_s)
    if assignment.kind is Kind.PLAN:
        conf = job_conf(assignment, definition.job)
        assignment = assignment.model_copy(update={"conf": conf, "careful": True})
    elif not assignment.reducers and _only_copies(definition):
        job = copy(definition.job)
        job.input_format, job.output_format = for_copying(job.input_format, job.output_format)
        if type(job.input_format) is JsonLines and type(job.output_format) is Parquet:
            job.output_format = copy(job.output_format)
            job.output_format.takes_json = True
        definition = replace(definition, job=job)
    context = Context(assignment, host, definition, warnings, task_input_type)
    return context, partial(make_stages, context)


def load(assignment: Assignment, host: Host, warn: Callable[[str], None]) -> Loaded:
    manifest = PackageManifest.read(host.package_folder)
    conf, kind = {**host.node_conf, **assignment.conf}, assignment.kind
    if host.gpus:  # As a listed variable, it wins over what the job's file and its client have set.
        side = "reduce" if kind is Kind.REDUCE else "map"
        conf[f"mapreduce.{side}.env.{VISIBLE_GPUS}"] = ",".join(host.gpus)
    if manifest.streaming:
        # Python jobs do not pay for importing Streaming.
        from howdah_engine.streaming.job import load_streaming_job

        set_job_variables(manifest, conf, kind, warn)
        return load_streaming_job(manifest.streaming, conf)
    if manifest.needs_pandas:
        show_pandas_to_arrow()
    return load_definition(host.package_folder, conf, kind, assignment.index, warn), PythonStages


def _only_copies(definition: Definition) -> bool:
    has_overrides = any(each.mapper or each.format for each in definition.inputs)
    return definition.job.mapper is None and not has_overrides
