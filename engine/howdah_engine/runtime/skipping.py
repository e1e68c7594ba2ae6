"""The records that a map leaves out. Each is written to `_skipped/`, with its place and error."""

import json
import traceback
from typing import BinaryIO

from howdah_engine.protocol.messages import Assignment, Cause, Culprit, Failure, Kind
from howdah_engine.runtime.failures import Blamed, Failed, describe_failure, message_of
from howdah_engine.runtime.host import Host


class Skipping:
    """Skips up to `limit` records. A plan's sample skips any number, and writes none of them down.

    A record's *position* is its number within the split. One that kills the process cannot be
    caught, so the JobTracker names it to a later attempt: first among the `suspects`, which are
    run with a full note of what they are, and then among the `fatal` ones, which are not run.
    """

    def __init__(self, assignment: Assignment, host: Host, limit: int) -> None:
        self._host = host
        self._limit = limit
        # A table that grows keeps the records that each of its jobs skipped.
        job = f"-{assignment.job_id}" if assignment.overwrite == "partitions" else ""
        self._path = f"{assignment.attempt_output}/_skipped/part-{assignment.index:05}{job}.jsonl"
        self._file: BinaryIO | None = None
        self._is_sampling = assignment.kind is Kind.PLAN
        self.is_on = limit > 0 or self._is_sampling
        self.suspects = set(assignment.suspects)
        # Each fatal position has the message with which it ended earlier attempts.
        self.fatal = {int(position): how for position, how in assignment.skips.items()}
        if self._is_sampling:
            self.fatal |= dict.fromkeys(self.suspects, "")
        self.files: dict[str, int] = {}  # The size of its file, if it wrote one, by path.
        # This names the record at each fatal position.
        self._expected = {} if self._is_sampling else assignment.skipped_records
        self.count = 0
        self._last: Blamed | Failed | None = None

    @property
    def last(self) -> Failure | None:
        """Only the last record's traceback is ever shown, and wording one is slow."""
        return describe_failure(self._last, self._host) if self._last else None

    def skip(self, error: BaseException, culprit: Culprit) -> None:
        """Skip a record that raised `error`, or fail on it if the job skips none."""
        blamed = Blamed(error, culprit, skippable=True)
        if not self.is_on:
            raise blamed
        self._record(blamed, message_of(error, self._host), culprit)
        traceback.clear_frames(error.__traceback__)  # Their variables may hold much memory.

    def skip_fatal(self, culprit: Culprit, may_reorder: bool) -> None:
        how, blamed = self.fatal[culprit.position], self._expected.get(str(culprit.position))
        if may_reorder and blamed not in (None, culprit.record):
            message = (
                f"The record {blamed} was to be skipped, but the rows now come in another order. "
                "End the query with an ORDER BY, or set split_by=, on a unique column. "
                f"Why it was to be skipped: {how}"
            )
            raise Failed(Failure(cause=Cause.JOB, message=message))
        self._record(Failed(Failure(cause=Cause.CRASH, message=how, culprit=culprit)), how, culprit)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _record(self, error: Blamed | Failed, why: str, culprit: Culprit) -> None:
        if self._is_sampling:
            return
        self.count += 1
        self._last = error
        if self.count > self._limit:
            message = (
                f"More records are bad than skip_bad_records={self._limit} allows. Raise it, or "
                f"mend the cause. The last: {why}"
            )
            raise Failed(
                describe_failure(error, self._host).model_copy(
                    update={"cause": Cause.JOB, "message": message, "skippable": False}
                )
            )
        self._file = self._file or self._host.fs.create(self._path)
        line = {"place": culprit.place, "error": why, "record": culprit.record}
        text = json.dumps(line, ensure_ascii=False)
        data = f"{text}\n".encode(errors="backslashreplace")
        self._file.write(data)
        self.files[self._path] = self.files.get(self._path, 0) + len(data)
