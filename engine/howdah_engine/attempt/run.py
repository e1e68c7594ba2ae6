"""Runs one attempt in this process, and leaves nothing of it behind for the next."""

import os
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter
from typing import Any

from howdah_common.errors import HowdahError
from howdah_engine.attempt.csv_copy import keeping_apostrophes
from howdah_engine.attempt.map_task import close_output, run_map, run_reduce
from howdah_engine.attempt.preloading import preload
from howdah_engine.attempt.replaying import prepare_replay
from howdah_engine.attempt.reporter import reporting
from howdah_engine.attempt.rewriting import rewrite_earlier
from howdah_engine.attempt.side_files import SideFiles
from howdah_engine.jobcode.loading import Definition, load_definition
from howdah_engine.kernels.arrays import show_pandas_to_arrow
from howdah_engine.plan.planning import job_conf, make_plan
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.messages import Assignment, Kind, Outcome
from howdah_engine.protocol.package import PackageManifest
from howdah_engine.runtime import heap
from howdah_engine.runtime.context import Context
from howdah_engine.runtime.failures import INTERRUPTS, describe
from howdah_engine.runtime.host import Host
from howdah_engine.task import running

__all__ = ["preload", "prepare_replay", "run_attempt"]


def run_attempt(assignment: Assignment, host: Host) -> Outcome:
    """Any failure is returned. Only Ctrl-C and quitting the debugger pass through."""
    start_s, start_cpu_s = perf_counter(), _cpu_s()
    context = None
    try:
        side_files = SideFiles(host.package_folder)
        warnings: list[str] = []
        definition = _load(assignment, host, warnings.append)
        if assignment.kind is Kind.PLAN:
            conf = job_conf(assignment, definition.job)
            assignment = assignment.model_copy(update={"conf": conf, "careful": True})
        elif not assignment.reducers:
            definition = keeping_apostrophes(definition)
        context = Context(assignment, host, definition)
        context.warnings += warnings
        with running(context.task), reporting(context), heap.tuned_for(context.budget):
            if assignment.kind is Kind.PLAN:
                return Outcome(plan=make_plan(context))
            if rewritten := rewrite_earlier(context):
                return rewritten
            checksum = None
            if assignment.kind is Kind.MAP:
                checksum = run_map(context)
            else:
                run_reduce(context)
            side_files.check_unchanged()
            manifest = close_output(context)
    except BaseException as error:
        if context:
            _abandon_output(context)
        if isinstance(error, INTERRUPTS):
            raise
        failure = describe(error, host)
        return _outcome(context, failure=failure) if context else Outcome(failure=failure)
    at_work_s = perf_counter() - start_s - context.waiting_s
    context.add(Counter.TASK_MILLISECONDS, round(1000 * at_work_s))
    context.add(Counter.USER_CODE_MILLISECONDS, round(1000 * context.user_code_s))
    context.add(Counter.CPU_MILLISECONDS, round(1000 * (_cpu_s() - start_cpu_s)))
    assert context.output
    return _outcome(
        context,
        manifest=manifest,
        checksum=checksum,
        columns=context.output.columns,
    )


def _load(assignment: Assignment, host: Host, warn: Callable[[str], None]) -> Definition:
    if PackageManifest.read(host.package_folder).needs_pandas:
        show_pandas_to_arrow()
    conf = {**host.node_conf, **assignment.conf}
    return load_definition(host.package_folder, conf, assignment.kind, assignment.index, warn)


def _outcome(context: Context, **fields: Any) -> Outcome:
    if context.skipping.count:
        context.add(Counter.SKIPPED_RECORDS, context.skipping.count)
    return Outcome(
        counters=context.counters(),
        skipped=context.skipping.count,
        last_skipped=context.skipping.last,
        stray_bytes=context.stats.stray_bytes,
        hot_key=context.hot_key,
        warnings=[*context.stats.warnings, *context.warnings],
        **fields,
    )


def _abandon_output(context: Context) -> None:
    with suppress(OSError, HowdahError):  # The failure that led here is the one to report.
        context.skipping.close()
    if context.output:
        context.output.abort()


def _cpu_s() -> float:
    """Of this process and of the children that it has waited for."""
    return sum(os.times()[:4])
