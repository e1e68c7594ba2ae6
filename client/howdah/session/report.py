"""What a user reads when a job has ended: its summary, or why it failed."""

import re
import shlex
import textwrap
from collections import Counter as Tally
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from howdah_common.errors import HowdahError
from howdah_common.sizes import format_size
from howdah_engine.protocol.counters import Counter, by_group, is_standard
from howdah_engine.protocol.messages import Cause, Counters
from howdah_engine.protocol.resuming import Kept, Reuse
from howdah_jobtracker.resources import FailureReport, JobState, JobStatus

LOG_TAIL_LINES = 20
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class JobFailed(HowdahError):
    """A job failed or was killed. The message is the whole report."""

    job: JobStatus  # It has the job's `state`, `error`, `failure` and `counters`.
    kept: str  # The end of the report, which says what is kept.

    @classmethod
    def of(
        cls, status: JobStatus, replay_file: Path | None, kept: str = "", advice: str = ""
    ) -> Self:
        parts = filter(None, [*_failure_parts(status, replay_file, advice), kept])
        error = cls(printable("\n\n".join(parts)))
        error.job, error.kept = status, kept
        return error


def printable(text: str) -> str:
    """Keep a job's names, records and logs from steering the terminal."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def counter_lines(counters: Counters) -> list[str]:
    """List them as Hadoop does. Negative values come last in a group: mrjob stops at the first."""
    lines = [f"Counters: {len(counters)}"]
    for group, members in by_group(counters).items():
        lines.append(f"\t{one_line(group.display_name)}")
        for member in sorted(members, key=lambda member: member.value < 0):
            lines.append(f"\t\t{one_line(member.display_name)}={member.value}")
    return lines


def one_line(text: str) -> str:
    """Scripts cut these listings at tabs and line ends."""
    return text.replace("\t", " ").replace("\n", " ")


def summary(status: JobStatus, typed_output: str) -> str:
    counts = Tally(status.counters)
    written = Counter.REDUCE_OUTPUT_RECORDS if status.reduces else Counter.MAP_OUTPUT_RECORDS
    rows = [
        ("Read", _amount(counts[Counter.MAP_INPUT_RECORDS], counts[Counter.BYTES_READ])),
        ("Tasks", _tasks(status, counts)),
        ("Wrote", f"{_amount(counts[written], counts[Counter.BYTES_WRITTEN])} to {typed_output}"),
    ]
    if status.reuse and status.reuse.is_up_to_date:
        rows = [("Output", f"{typed_output} is up to date, and was left as it is")]
    rows += reuse_rows(status)
    for each in status.replaced:
        sizes = f"was {format_size(each.old_bytes)}, now {format_size(each.new_bytes)}"
        rows.append(("Replaced", f"{each.partition}: {sizes}"))
    if skipped := counts[Counter.SKIPPED_RECORDS]:
        where = f"{typed_output.rstrip('/')}/_skipped"
        rows.append(("Skipped", f"{plural(skipped, 'bad record')}, listed in {where}"))
    if guarded := counts[Counter.GUARDED_CELLS]:
        how = "written after an apostrophe; see Csv(guard_formulas=)"
        rows.append(("Guarded", f"{plural(guarded, 'cell')} that a spreadsheet would run, {how}"))
    own = sorted(name for name in counts if not is_standard(name))
    rows += [("Counted", f"{name} = {counts[name]:,}") for name in own]
    rows += [("Warning", warning) for warning in status.warnings]
    rows += [("Slow", finding) for finding in status.findings]
    heading = f"{_title(status)} succeeded in {status.elapsed_ms / 1000:.2f} s"
    return printable("\n".join([heading, *(f"  {label:<8} {text}" for label, text in rows)]))


def reuse_rows(status: JobStatus) -> list[tuple[str, str]]:
    reuse: Reuse | None = status.reuse
    if not reuse:
        return []
    counts = Tally(status.counters)
    text = f"{counts[Counter.REUSED_MAPS]:,} of {plural(status.maps, 'map')}"
    if status.reduces:
        text += f", {counts[Counter.REUSED_REDUCES]:,} of {plural(status.reduces, 'reduce')}"
    if reuse.earlier_code:
        text += f"; {plural(reuse.earlier_code, 'task')} finished under earlier code"
    rows = [("Reused", text)]
    if reuse.reasons:
        rows.append(("Ran", f"the rest, since {'; '.join(reuse.reasons)}"))
    return rows + [("Warning", problem) for problem in reuse.problems]


def kept_report(kept: Kept, jobs: int, command: str, is_lasting: bool) -> str:
    """The end of a failed run's report. It is empty if there was nothing to keep."""
    lines = list(kept.problems)
    counts = {"finished job": jobs, "finished task": kept.tasks}
    if what := " and ".join(plural(count, noun) for noun, count in counts.items() if count):
        size = f" ({format_size(kept.size_bytes)})" if kept.size_bytes else ""
        nodes = "on the cluster's nodes, " if is_lasting and kept.tasks else ""
        days = f"{kept.days:g} day{'s' * (kept.days != 1)}"
        lines.append(f"Kept {what}{size} for {days}, {nodes}in {', '.join(kept.places)}.")
        how = (
            f":\n    {command}" if command else ", pass resume=True to connect() or cluster.run()."
        )
        lines.append(f"To go on from there{how}")
    return "\n".join(lines)


def _title(status: JobStatus) -> str:
    return f"{status.name} ({status.id})"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _amount(records: int, size_bytes: int) -> str:
    return f"{plural(records, 'record')} ({format_size(size_bytes)})"


def _tasks(status: JobStatus, counts: Tally[str]) -> str:
    text = plural(status.maps, "map")
    local = counts[Counter.DATA_LOCAL_MAPS]
    if placed := local + counts[Counter.RACK_LOCAL_MAPS] + counts[Counter.OTHER_LOCAL_MAPS]:
        text += f" ({local / placed:.0%} data-local)"
    text += f", {plural(status.reduces, 'reduce')}"
    if failed := counts[Counter.NUM_FAILED_MAPS] + counts[Counter.NUM_FAILED_REDUCES]:
        text += f"; {plural(failed, 'attempt')} failed and ran again"
    return text


def _failure_parts(status: JobStatus, replay_file: Path | None, advice: str) -> Iterator[str]:
    verb = "was killed" if status.state == JobState.KILLED else "failed"
    yield f"{_title(status)} {verb}. {status.error or ''}".rstrip()
    if status.failure:
        yield from _attempt_parts(status.failure, status.error or "")
        if status.maps and status.failure.failure.cause in (Cause.EXCEPTION, Cause.JOB):
            yield advice
    yield "\n".join(f"Slow:    {finding}" for finding in status.findings)
    if replay_file:
        command = f"howdah replay {shlex.quote(str(replay_file))}"
        yield f"To run just this record under pdb:\n    {command}"


def _attempt_parts(report: FailureReport, said: str) -> Iterator[str]:
    failure, culprit = report.failure, report.failure.culprit
    if failure.message not in said and failure.message not in failure.traceback:
        yield failure.message
    if failure.traceback:
        yield failure.traceback.rstrip()
    rows = [
        ("Where", (culprit and culprit.place) or report.split),
        ("Record", culprit.record if culprit else ""),
        ("Attempt", f"{report.attempt_id} on {report.node}"),
    ]
    yield "\n".join(f"{label + ':':<8} {text}" for label, text in rows if text)
    if lines := failure.log_tail.rstrip().splitlines()[-LOG_TAIL_LINES:]:
        yield "The end of its log:\n" + textwrap.indent("\n".join(lines), "    ")
