"""`howdah job`: Hadoop's commands for jobs, with its layouts and exit codes."""

import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from enum import StrEnum
from functools import partial
from inspect import signature
from statistics import median
from typing import TypeVar

from howdah.address import require_cluster
from howdah.hadoop_cli.tool import WRONG_CALL, hadoop_command
from howdah.session.report import JobFailed, counter_lines, one_line, printable
from howdah_common.conf.properties import Conf
from howdah_common.errors import Conflict, HowdahError, NotFound, UsageError
from howdah_engine.protocol.counters import FRAMEWORK, by_group
from howdah_engine.protocol.messages import Kind
from howdah_jobtracker import ids
from howdah_jobtracker.client import JobClient
from howdah_jobtracker.resources import (
    API,
    AttemptState,
    AttemptStatus,
    JobState,
    JobStatus,
    Priority,
)

HADOOP_1_FRAMEWORK_GROUP = "org.apache.hadoop.mapred.Task$Counter"
LIST_ROW = "%23s\t%10s\t%14s\t%12s\t%12s\t%10s\t%s"

ChoiceT = TypeVar("ChoiceT", bound=StrEnum)


def _say(text: str) -> None:
    print(printable(text))


def _choice(word: str, choices: type[ChoiceT]) -> ChoiceT:
    for choice in choices:
        if choice.upper() == word.upper():
            return choice
    raise UsageError(f"{word!r} is not one of {', '.join(choice.upper() for choice in choices)}.")


def _job(client: JobClient, job_id: str) -> JobStatus:
    if ids.number_of(job_id) is not None:
        with suppress(NotFound):
            return client.status(job_id)
    _say(f"Could not find job {job_id}")  # Hadoop says this on stdout, where scripts look for it.
    raise NotFound("List the cluster's jobs with `howdah job -list all`.")


def list_jobs(client: JobClient, which: str = "") -> None:
    if which not in ("", "all"):
        raise UsageError("Write: howdah job -list [all]")
    jobs = client.jobs() if which else client.jobs(JobState.PREP, JobState.RUNNING)
    _say(f"Total jobs:{len(jobs)}")
    _say(LIST_ROW % ("JobId", "State", "StartTime", "UserName", "Queue", "Priority", "JobName"))
    for job in jobs:
        user, pool, name = map(one_line, (job.user, job.pool, job.name))
        _say(LIST_ROW % (job.id, job.state, job.submitted_ms, user, pool, job.priority, name))


def show_status(client: JobClient, job_id: str) -> None:
    job = _job(client, job_id)
    lines = [
        "",
        f"Job: {job.id}",
        f"Job Name: {one_line(job.name)}",
        f"Job Tracking URL : {client.url}/jobs/{job.id}",
        f"Number of maps: {job.maps}",
        f"Number of reduces: {job.reduces}",
        f"map() completion: {round(job.map_progress, 4)}",
        f"reduce() completion: {round(job.reduce_progress, 4)}",
        f"Job state: {job.state}",
    ]
    if job.waiting_for:
        lines.append(f"Waiting: {job.waiting_for}")
    if job.error:
        lines.append(f"reason for failure: {job.error}")
    _say("\n".join(lines + counter_lines(job.counters)))


def show_counter(client: JobClient, job_id: str, group_name: str, name: str) -> None:
    group_name = FRAMEWORK.name if group_name == HADOOP_1_FRAMEWORK_GROUP else group_name.strip()
    values = (
        member.value
        for group, members in by_group(_job(client, job_id).counters).items()
        if group_name in (group.name.strip(), group.display_name.strip())
        for member in members
        if name.strip() in (member.name.strip(), member.display_name.strip())
    )
    _say(str(next(values, 0)))


def kill_job(client: JobClient, job_id: str) -> None:
    _job(client, job_id)
    while not (job := client.kill(job_id)).state.has_ended:
        print(printable(f"job: {job.waiting_for or 'Waiting for it to end.'}"), file=sys.stderr)
    if job.state is not JobState.KILLED:
        raise Conflict(f"Could not kill {job_id}, which has already ended as {job.state}.")
    _say(f"Killed job {job_id}")


def kill_task(client: JobClient, attempt_id: str) -> None:
    _say(f"Killed task {client.kill_attempt(attempt_id).id}")


def fail_task(client: JobClient, attempt_id: str) -> None:
    _say(f"Killed task {client.fail_attempt(attempt_id).id} by failing it")


def set_priority(client: JobClient, job_id: str, priority: str) -> None:
    client.set_priority(_job(client, job_id).id, _choice(priority, Priority))
    _say("Changed job priority.")


def show_history(client: JobClient, first: str, second: str | None = None) -> None:
    if second is not None and first != "all":
        raise UsageError("Write: howdah job -history [all] JOB")
    job = _job(client, first if second is None else second)
    attempts = client.attempts(job.id)
    submitted = datetime.fromtimestamp(job.submitted_ms / 1000)
    lines = [
        "",
        f"Hadoop job: {job.id}",
        "=" * 37,
        f"User: {one_line(job.user)}",
        f"JobName: {one_line(job.name)}",
        f"Output: {job.output}",
        f"Submitted At: {submitted:%Y-%m-%d %H:%M:%S}",
        f"Elapsed: {_seconds(job.elapsed_ms)}",
        f"Status: {job.state}",
        *counter_lines(job.counters),
        *_section("Task Summary", "Kind\tTotal\tSuccessful\tFailed\tKilled\tMin\tMedian\tMax"),
        *(_kind_summary(kind, attempts) for kind in Kind),
    ]
    if listed := [a for a in attempts if second or a.state is AttemptState.FAILED]:
        title = "Attempts" if second else "Failed attempts"
        lines += _section(title, "AttemptId\tState\tHostName\tElapsed\tInput\tError")
        lines += map(_attempt_line, listed)
    if job.error:
        lines += ["", str(JobFailed.of(job, replay_file=None))]
    _say("\n".join(lines))


def _section(title: str, header: str) -> list[str]:
    return ["", title, "=" * 37, header]


def _seconds(duration_ms: float) -> str:
    return f"{duration_ms / 1000:.2f} s"


def _kind_summary(kind: Kind, attempts: list[AttemptStatus]) -> str:
    states = [attempt.state for attempt in attempts if attempt.kind is kind]
    ends = AttemptState.SUCCEEDED, AttemptState.FAILED, AttemptState.KILLED
    times = [a.elapsed_ms for a in attempts if a.kind is kind and a.state is AttemptState.SUCCEEDED]
    spread = map(_seconds, (min(times), median(times), max(times))) if times else ["-"] * 3
    return "\t".join([kind.title(), *map(str, [len(states), *map(states.count, ends)]), *spread])


def _attempt_line(attempt: AttemptStatus) -> str:
    error = attempt.failure.message if attempt.failure else ""
    cells = attempt.state, attempt.node, _seconds(attempt.elapsed_ms), attempt.split, error
    return "\t".join([attempt.id, *map(one_line, cells)]).rstrip()


def show_logs(client: JobClient, job_id: str, attempt_id: str | None = None) -> int:
    job = _job(client, job_id)
    if attempt_id is not None:
        if ids.job_of(attempt_id) != job.id:
            raise UsageError(
                f"{attempt_id} is no attempt of {job.id}. List them with -history all."
            )
        _copy_log(client, attempt_id)
        return 0
    code = 0
    for attempt in client.attempts(job.id):
        _say(f"==> {attempt.id} on {attempt.node}, {attempt.state} <==")
        try:
            _copy_log(client, attempt.id)
        except (Conflict, NotFound) as error:  # One node's absence must not hide the others' logs.
            print(printable(f"job: {error}"), file=sys.stderr)
            code = WRONG_CALL
    return code


def _copy_log(client: JobClient, attempt_id: str) -> None:
    sys.stdout.flush()
    offset, last, has_more = 0, b"\n", True
    while has_more:
        chunk = client.log(attempt_id, offset)
        data, has_more = chunk.data + chunk.live_end, not chunk.is_last
        if sys.stdout.isatty():
            data = printable(data.decode(errors="backslashreplace")).encode()
        sys.stdout.buffer.write(data)
        offset, last = chunk.next_offset, data[-1:] or last
    if last != b"\n":
        sys.stdout.buffer.write(b"\n")
    sys.stdout.buffer.flush()


def list_events(client: JobClient, job_id: str, start: str, count: str) -> None:
    if not (start.isdecimal() and count.isdecimal()):
        raise UsageError("FROM and COUNT are whole numbers, as in: howdah job -events JOB 0 100")
    ended = [a for a in client.attempts(_job(client, job_id).id) if a.state != AttemptState.RUNNING]
    ended.sort(key=lambda attempt: attempt.started_ms + attempt.elapsed_ms)
    events = ended[int(start) :][: int(count)]
    _say(f"Task completion events for {job_id}")
    _say(f"Number of events (from {start}) are: {len(events)}")
    for attempt in events:
        _say(f"{attempt.state} {attempt.id} {client.url}{API}/attempts/{attempt.id}/log")


def list_attempt_ids(client: JobClient, job_id: str, kind: str, state: str) -> None:
    wanted = _choice("succeeded" if state.lower() == "completed" else state, AttemptState)
    for attempt in client.attempts(_job(client, job_id).id, _choice(kind, Kind), wanted):
        _say(attempt.id)


def list_trackers(client: JobClient, *, state: str) -> None:
    for tracker in client.trackers():
        if tracker.state == state:
            _say(f"tracker_{tracker.node}:{tracker.url.partition('://')[2]}")


COMMANDS: dict[str, tuple[Callable[..., int | None], str]] = {
    "list": (list_jobs, "[all]"),
    "status": (show_status, "JOB"),
    "counter": (show_counter, "JOB GROUP NAME"),
    "kill": (kill_job, "JOB"),
    "kill-task": (kill_task, "ATTEMPT"),
    "fail-task": (fail_task, "ATTEMPT"),
    "set-priority": (set_priority, f"JOB {'|'.join(Priority)}"),
    "history": (show_history, "[all] JOB"),
    "logs": (show_logs, "JOB [ATTEMPT]"),
    "events": (list_events, "JOB FROM COUNT"),
    "list-attempt-ids": (list_attempt_ids, "JOB MAP|REDUCE|PLAN running|completed|failed|killed"),
    "list-active-trackers": (partial(list_trackers, state="live"), ""),
    "list-blacklisted-trackers": (partial(list_trackers, state="set_aside"), ""),
}
_SYNOPSES = (f"\t-{name} {synopsis}".rstrip() for name, (_, synopsis) in COMMANDS.items())
HELP = "\n".join(["Usage: howdah job COMMAND", *_SYNOPSES, "Example: howdah job -list all"])


@hadoop_command("job", HELP)
def main(conf: Conf, words: list[str]) -> int:
    name, *operands = words or [""]
    try:
        command = _find_command(name, operands)
        with require_cluster().asking() as client:
            return command(client, *operands) or 0
    except HowdahError as error:  # Hadoop's `job` has one exit code for every failure.
        print(printable(f"job: {error}"), file=sys.stderr)
        return WRONG_CALL


def _find_command(name: str, operands: list[str]) -> Callable[..., int | None]:
    name = name.lstrip("-")
    if name not in COMMANDS:
        complaint = f"There is no command -{name}." if name else "Name a command."
        raise UsageError(f"{complaint}\n{HELP}")
    command, synopsis = COMMANDS[name]
    try:
        signature(command).bind(None, *operands)
    except TypeError:
        raise UsageError(f"Write: howdah job -{name} {synopsis}".rstrip()) from None
    return command
