"""The plan attempt: settles a job's settings, its splits and its reducers, as plain data."""

import time
from collections.abc import Callable

from howdah_common.conf.properties import Conf, normalize
from howdah_common.fs.filesystem import FileStatus, FileSystem
from howdah_common.messages import pack
from howdah_engine.formats import InputFormat
from howdah_engine.job import Definition, Job, is_batch
from howdah_engine.plan.growing import existing_table
from howdah_engine.plan.input_types import schema_for_reducers
from howdah_engine.plan.listing import Listing, refuse_output_over_inputs
from howdah_engine.plan.sampling import range_bounds
from howdah_engine.plan.splits import SizedByWholeInput, make_splits, power_of_two, survey
from howdah_engine.protocol.messages import Assignment, Plan
from howdah_engine.protocol.settings import EngineSettings
from howdah_engine.runtime.context import Context
from howdah_engine.shuffle.stages import Stages

ONE_REDUCER_BYTES = 4 << 20
TWO_REDUCERS_BYTES = 256 << 20
MAX_DEFAULT_REDUCERS = 2048
MAX_WARNINGS = 10


def job_conf(assignment: Assignment, job: Job) -> Conf:
    """The request's settings override the job's own, which override the cluster's defaults."""
    own = job.properties
    if job.reducers is not None:
        own["mapreduce.job.reduces"] = str(job.reducers)
    return {**normalize(assignment.conf), **own, **normalize(assignment.overrides)}


def make_plan(context: Context, make_stages: Callable[[], Stages]) -> Plan:
    assignment, definition, fs = context.assignment, context.definition, context.host.fs
    job = definition.job
    table = existing_table(context)
    inputs = [(path, definition.input_format(n)) for n, path in enumerate(assignment.inputs)]
    # Cutting a huge input takes long, and the CPU time that it uses is its only sign of life.
    with context.progress.watching(lambda: int(time.process_time())):
        listings = survey(fs, inputs, definition.readers)
        if fs.find(assignment.output):  # It may lie within an input folder, and so be read.
            for listing in listings:
                refuse_output_over_inputs(fs, listing.matches + listing.files, assignment.output)
        if isinstance(job.input_format, SizedByWholeInput):
            job.input_format.measure(fs, listings)
        _settle_batch_types(fs, definition, listings)
        splits = make_splits(fs, inputs, assignment.conf, listings)
    reducers = EngineSettings.from_conf(assignment.conf).reducers
    size_bytes = sum(split.size_bytes for split in splits)
    if reducers is None:
        reducers = default_reducers(size_bytes) if job.needs_reducers else 0
    job.check_reducers(reducers)
    shared = b""
    if job.total_order and reducers > 1:
        shared = pack(range_bounds(context, make_stages(), listings, reducers))
    return Plan(
        name=assignment.conf.get("mapreduce.job.name", job.name),
        conf={**assignment.conf, "mapreduce.job.reduces": str(reducers)},
        splits=splits,
        reducers=reducers,
        skip_bad_records=job.skip_bad_records,
        shared=shared,
        combining=make_stages().infer_combining(size_bytes) if reducers else None,
        input_types=schema_for_reducers(context, splits) if reducers else b"",
        table_types=table.types,
        table_schema=table.schema,
        warnings=[text for listing in listings for text in listing.warnings][:MAX_WARNINGS],
    )


def _settle_batch_types(fs: FileSystem, definition: Definition, listings: list[Listing]) -> None:
    """Each format sees the files of all its inputs at once, so that they get the same types."""
    found: dict[int, tuple[InputFormat, list[FileStatus]]] = {}
    for index, listing in enumerate(listings):
        if is_batch(definition.mapper(index)):
            format = definition.input_format(index)
            found.setdefault(id(format), (format, []))[1].extend(listing.files)
    for format, files in found.values():
        format.settle_batch_types(fs, files)


def default_reducers(input_bytes: int) -> int:
    """A power of two, so that slots finish together and partitions stay put as an input grows."""
    if input_bytes <= ONE_REDUCER_BYTES:
        return 1
    return min(2 * power_of_two(-(-input_bytes // TWO_REDUCERS_BYTES)), MAX_DEFAULT_REDUCERS)
