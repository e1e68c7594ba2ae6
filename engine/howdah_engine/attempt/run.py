"""Runs one attempt in this process, and leaves nothing of it behind for the next."""

import os
from contextlib import ExitStack, suppress
from functools import partial
from time import perf_counter
from typing import Any

from howdah_common.errors import HowdahError
from howdah_common.fs.urls import scheme_of
from howdah_engine.attempt.manifest import close_output
from howdah_engine.attempt.map_task import run_map
from howdah_engine.attempt.preparing import prepare
from howdah_engine.attempt.reduce_task import fetch_segments, run_reduce
from howdah_engine.attempt.reporter import reporting
from howdah_engine.attempt.rewriting import rewrite_earlier
from howdah_engine.attempt.side_files import SideFiles
from howdah_engine.attempt.template import Resident, Template
from howdah_engine.plan.planning import make_plan
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.messages import Assignment, Kind, Outcome
from howdah_engine.protocol.package import PICKLE
from howdah_engine.reuse.plans import PlanWork
from howdah_engine.reuse.tasks import TaskWork
from howdah_engine.runtime import heap
from howdah_engine.runtime.context import Context
from howdah_engine.runtime.failures import INTERRUPTS, describe_failure
from howdah_engine.runtime.host import Host
from howdah_engine.task import running


def run_attempt(
    assignment: Assignment, host: Host, template: Template | Resident | None = None
) -> Outcome:
    """A failure is returned, not raised. Only Ctrl-C and quitting the debugger are raised."""
    start_s, start_cpu_s = perf_counter(), _cpu_s()
    context, spool, waiting_s = None, None, 0.0
    try:
        if assignment.kind is not Kind.PLAN and scheme_of(assignment.output) not in ("", "file"):
            from howdah_engine.attempt.spooling import Spool  # A local job never loads this.

            spool = Spool(assignment, host)
            assignment, host = spool.assignment, spool.host
        work, plan_work = TaskWork(assignment, host, bool(spool)), PlanWork(assignment, host)
        if (reused := work.reuse()) and reused.manifest:
            manifest = spool.upload(reused.manifest, work.tick) if spool else reused.manifest
            return reused.model_copy(update={"manifest": manifest})
        side_files = SideFiles(host.package_folder)
        with ExitStack() as stack:
            stack.enter_context(work.recording(template.recorder if template else None))
            context, make_stages = prepare(
                assignment, work.host, template.load if template else None
            )
            if requirements := _unmet_requirements(context):
                return Outcome(requirements=requirements)
            for each in running(context.task), reporting(context), heap.tuned_for(context.budget):
                stack.enter_context(each)
            if assignment.kind is Kind.PLAN:
                return plan_work.plan(context, partial(make_plan, context, make_stages))
            if rewritten := rewrite_earlier(context):
                if spool and rewritten.manifest:
                    spool.upload(rewritten.manifest, context.progress.tick)
                return rewritten
            if spool:
                spool.stream_main_part(context)
            checksum = None
            if assignment.left_out:
                context.warnings.append(assignment.left_out)
            if assignment.kind is Kind.MAP:
                checksum = run_map(context, make_stages)
            elif not assignment.left_out:
                fetch_start_s = perf_counter()
                segments = fetch_segments(context)
                waiting_s = perf_counter() - fetch_start_s
                run_reduce(context, make_stages, segments)
            side_files.check_unchanged()
            manifest = close_output(context)
            if spool:
                manifest = spool.upload(manifest, context.progress.tick)
    except BaseException as error:
        if context:
            _abandon_output(context)
        if isinstance(error, INTERRUPTS):
            raise
        failure = describe_failure(error, host)
        return _outcome(context, failure=failure) if context else Outcome(failure=failure)
    at_work_s = perf_counter() - start_s - waiting_s
    context.counters.add(Counter.TASK_MILLISECONDS, round(1000 * at_work_s))
    context.counters.add(Counter.USER_CODE_MILLISECONDS, round(1000 * context.timer.total_s))
    context.counters.add(Counter.CPU_MILLISECONDS, round(1000 * (_cpu_s() - start_cpu_s)))
    assert context.output
    columns = context.output.columns
    return work.keep(_outcome(context, manifest=manifest, checksum=checksum, columns=columns))


def _unmet_requirements(context: Context) -> list[str]:
    """Nobody has seen the `Job` of a file that was uploaded as source, until a plan imports it."""
    is_met = context.assignment.libraries or (context.host.package_folder / PICKLE).exists()
    return [] if is_met else list(context.definition.job.requirements)


def _outcome(context: Context, **fields: Any) -> Outcome:
    if context.skipping.count:
        context.counters.add(Counter.SKIPPED_RECORDS, context.skipping.count)
    return Outcome(
        counters=context.counters.totals(context.task.counts),
        skipped=context.skipping.count,
        last_skipped=context.skipping.last,
        overrun_bytes=context.input.stats.overrun_bytes,
        stray_bytes=context.input.stats.stray_bytes,
        hot_key=context.counters.hot_key,
        key_kinds={name: sorted(kinds) for name, kinds in context.key_kinds.items()},
        warnings=[*context.input.stats.warnings, *context.warnings],
        **fields,
    )


def _abandon_output(context: Context) -> None:
    with suppress(OSError, HowdahError):  # The failure that led here is the one to report.
        context.skipping.close()
    if context.output:
        context.output.abort()


def _cpu_s() -> float:
    """The CPU time of this process, and of the children that it has waited for."""
    return sum(os.times()[:4])
