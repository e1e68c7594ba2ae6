"""A job's progress on stderr, in the form of Hadoop's log, which mrjob and Luigi parse.

A record is `TIME LEVEL logger: message`. There are no colours and no bars, on a terminal either.
"""

import re
import sys
import time
from contextlib import closing

from howdah.address import Address
from howdah.session.handle import Watcher
from howdah.session.report import counter_lines, printable, reuse_rows
from howdah_common.errors import HowdahError
from howdah_engine.protocol.counters import Counter
from howdah_jobtracker.client import JobClient
from howdah_jobtracker.resources import AttemptState, AttemptStatus, JobState, JobStatus

JOB = "mapreduce.Job"
STREAM_JOB = "streaming.StreamJob"
LOG_TAIL_LINES = 40

_LIKE_A_RECORD = re.compile(r"\s[A-Z]+\s.*(: | - )")


def log(level: str, logger: str, message: str) -> None:
    line = f"{time.strftime('%y/%m/%d %H:%M:%S')} {level} {logger}: {message}"
    print(printable(line), file=sys.stderr, flush=True)


class HadoopLog(Watcher):
    poll_s = 1.0

    def __init__(self) -> None:
        super().__init__()
        self._progress = ""
        self._failures = 0
        self._reported: set[str] = set()

    def started(self, status: JobStatus, address: Address) -> None:
        self._address = address
        # Nobody has an embedded cluster's token, so its link must sign the browser in.
        site = address.url if address.info.namenode else f"{address.dashboard_link()}&next="
        log("INFO", JOB, f"The url to track the job: {site}/jobs/{status.id}")
        log("INFO", JOB, f"Running job: {status.id}")
        self.moved(status)

    def moved(self, status: JobStatus) -> None:
        kinds = Counter.NUM_FAILED_MAPS, Counter.NUM_FAILED_REDUCES
        failures = sum(status.counters.get(kind, 0) for kind in kinds)
        if failures > self._failures or status.state == JobState.FAILED:
            self._failures = failures
            self._report_failed_attempts(status.id)
        reduce_progress = status.reduce_progress if status.reduces else 0.0
        progress = f" map {int(100 * status.map_progress)}% reduce {int(100 * reduce_progress)}%"
        if progress != self._progress:
            self._progress = progress
            log("INFO", JOB, progress)

    def ended(self, status: JobStatus, typed_output: str) -> None:
        self.moved(status)
        if status.state == JobState.SUCCEEDED:
            log("INFO", JOB, f"Job {status.id} completed successfully")
        else:
            reason = status.error or ""
            log("INFO", JOB, f"Job {status.id} failed with state {status.state} due to: {reason}")
        if status.reuse and status.reuse.is_up_to_date:
            log("INFO", STREAM_JOB, f"{typed_output} is up to date, and was left as it is")
        for label, text in reuse_rows(status):
            log("INFO", STREAM_JOB, f"{label} {text}")
        log("INFO", JOB, "\n".join(counter_lines(status.counters)))
        for warning in (*status.warnings, *status.findings):
            self.warn(warning)

    def warn(self, text: str) -> None:
        log("WARN", STREAM_JOB, text)

    def _report_failed_attempts(self, job_id: str) -> None:
        try:
            with closing(JobClient(self._address.url, self._address.access)) as client:
                attempts = client.attempts(job_id, state=AttemptState.FAILED)
        except HowdahError as error:  # The job's own end is still heard.
            self.warn(f"Cannot list the failed attempts: {error}")
            return
        for attempt in attempts:
            if attempt.id not in self._reported:
                self._reported.add(attempt.id)
                log("INFO", JOB, "\n".join(_failure_lines(attempt)))


def _failure_lines(attempt: AttemptStatus) -> list[str]:
    lines = []
    if failure := attempt.failure:
        lines = f"Error: {failure.message}\n{failure.traceback}".splitlines()
        if attempt.split:
            lines.append(f"Its input: {attempt.split}")
        if tail := failure.log_tail.rstrip().splitlines()[-LOG_TAIL_LINES:]:
            lines += ["The end of its stderr:", *(f"    {line}" for line in tail)]
    return [f"Task Id : {attempt.id}, Status : FAILED", *map(_as_continuation, lines)]


def _as_continuation(line: str) -> str:
    """mrjob would end the cause at a task's own log line, taking it for our next record."""
    return re.sub(r"(:| -) ", "\\1\t", line) if _LIKE_A_RECORD.search(line) else line
