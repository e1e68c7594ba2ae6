"""A command's stderr: `reporter:` lines become counts and status, and the rest goes to the log."""

import os
import re
import sys
from collections import Counter

from howdah_engine.task import task

MAX_LINE_BYTES = 64 << 10  # A longer line is passed on in parts, and is no report.


class StderrReader:
    def __init__(self, prefix: str, keeps_counts: bool) -> None:
        self._keeps_counts = keeps_counts
        self._prefix = os.fsencode(prefix)
        start, end = rb"(?m)^" + re.escape(self._prefix), rb"[ \t\r]*\n"
        self._counts = re.compile(start + rb"counter:([^,\n]*,[^,\n]*),([+-]?[0-9]{1,19})" + end)
        self._statuses = re.compile(start + rb"status:(.*)\n")
        self._unfinished = b""

    def feed(self, data: bytes) -> None:
        data = self._unfinished + data
        length = data.rfind(b"\n") + 1
        self._take_lines(data[:length])
        self._unfinished = data[length:]
        if len(self._unfinished) > MAX_LINE_BYTES:
            _log(self._unfinished)
            self._unfinished = b""

    def close(self) -> None:
        if self._unfinished:
            self.feed(b"\n")

    def _take_lines(self, lines: bytes) -> None:
        if self._prefix in lines:
            # Scripts count once per record, so the same few lines come over and over.
            for (name, amount), times in Counter(self._counts.findall(lines)).items():
                if self._keeps_counts:
                    task.count(name.lstrip().decode(errors="replace"), times * int(amount))
            if statuses := self._statuses.findall(lines):
                task.status(statuses[-1].strip().decode(errors="replace"))
            lines = self._statuses.sub(b"", self._counts.sub(b"", lines))
        _log(lines)


def _log(data: bytes) -> None:
    if data:
        sys.stderr.buffer.write(data)
        sys.stderr.buffer.flush()
