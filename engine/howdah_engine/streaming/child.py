"""Runs one command, with chunks of lines going to its stdin and coming from its stdout.

One thread serves all three pipes and never blocks on one, so no command can deadlock its task. The
command stays in the attempt's process group, whose memory the tracker limits and which it kills.
Where its output is cut into chunks depends on the bytes alone, never on when they came.
"""

import fcntl
import os
import selectors
import signal
import subprocess
import sys
import termios
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from io import FileIO

from howdah_common.conf.masking import masked_words
from howdah_common.sizes import format_size
from howdah_engine.formats.lines.line_reader import MAX_RECORD_BYTES, LineEnds
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.errors import JobMistake
from howdah_engine.protocol.messages import Cause, Failure
from howdah_engine.runtime.context import Context
from howdah_engine.runtime.failures import Failed
from howdah_engine.streaming.config import StreamingConfig
from howdah_engine.streaming.environment import command_environment
from howdah_engine.streaming.lines import with_line_feeds
from howdah_engine.streaming.scripts import prepare
from howdah_engine.streaming.stderr import StderrReader

_PIPE_BYTES = 1 << 20

_POLL_S = 0.05
_DEFAULT_PIPE_BYTES = 64 << 10
_DRAIN_READS = 4  # More than it takes to empty a pipe that nobody writes to.
# Scripts move 8 KiB at a time. Between small moves we rest for as long as it would take to fill
# the pipe at this rate, so that they are gathered into large ones.
_GATHER_BYTES_PER_S = 200e6


class Child:
    def __init__(
        self,
        context: Context,
        config: StreamingConfig,
        role: str,
        command: str,
        keeps_counts: bool = True,
    ) -> None:
        self._context, self._role, self._command = context, role, command
        self._settings = config.settings
        self._environment = command_environment(context, config)
        search_path = self._environment.get("PATH", os.defpath)
        self._arguments, self._hint = prepare(role, command, search_path)
        self._reports = StderrReader(config.settings.reporter_prefix, keeps_counts)
        self._unsent = memoryview(b"")
        self._handed_bytes = self._taken_bytes = 0
        if role != "combiner":
            context.progress.share_taken = lambda: self._taken_bytes / (self._handed_bytes or 1)

    def run(
        self, chunks: Iterator[bytes | memoryview], take_lines: Callable[[bytes], None]
    ) -> None:
        """`take_lines` gets one or more lines at a time, each ending in a line feed."""
        self._chunks = chunks
        self._lines = _LineChunker(self._role, 2 * self._context.budget.batch_bytes, take_lines)
        with ExitStack() as stack:
            # We keep both ends of stdin: writing never fails, and what is left can be counted.
            their_stdin, self._stdin = _pipe(stack)
            self._stdout, their_stdout = _pipe(stack)
            self._stderr, their_stderr = _pipe(stack)
            self._pipe_bytes = min(map(_enlarge, (self._stdin, self._stdout, self._stderr)))
            with their_stdout, their_stderr:
                process = self._start(their_stdin, their_stdout, their_stderr)
            stack.callback(process.wait)
            stack.callback(process.kill)
            self._selector = stack.enter_context(selectors.PollSelector())
            for pipe in (self._stdin, self._stdout, self._stderr):
                os.set_blocking(pipe.fileno(), False)
                wanted = selectors.EVENT_WRITE if pipe is self._stdin else selectors.EVENT_READ
                self._selector.register(pipe, wanted)

            while self._selector.get_map() and process.poll() is None:
                self._move()
                self._taken_bytes = self._handed_bytes - len(self._unsent) - _held(their_stdin)
            status = process.wait()
            has_failed = bool(status) and self._settings.exit_is_failure
            if not has_failed:
                self._await_end_of_output()
            for _ in range(_DRAIN_READS):
                if not self._stderr.closed:
                    self._receive(self._stderr, self._reports.feed)
            self._reports.close()
            if has_failed:
                raise self._failure(f"{_ending(status)}. {self._hint}".rstrip())
            self._lines.close()
            self._count_unread(their_stdin)
            self._taken_bytes = self._handed_bytes

    def _start(self, stdin: FileIO, stdout: FileIO, stderr: FileIO) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                self._arguments, stdin=stdin, stdout=stdout, stderr=stderr, env=self._environment
            )
        except OSError as error:
            raise self._failure(f"cannot be started: {error.strerror}.") from None

    def _move(self) -> None:
        """Serve the pipes that are ready."""
        start = time.perf_counter()
        ready = [key.fileobj for key, _ in self._selector.select(_POLL_S)]
        self._context.timer.total_s += time.perf_counter() - start
        moved = self._send() if self._stdin in ready else 0
        if self._stderr in ready:
            moved += self._receive(self._stderr, self._reports.feed)
        if self._stdout in ready:
            moved += self._receive(self._stdout, self._lines.feed)
        if moved:
            self._context.progress.tick()
        if 0 < moved < self._pipe_bytes // 4:
            time.sleep(rest_s := self._pipe_bytes / _GATHER_BYTES_PER_S)
            self._context.timer.total_s += rest_s

    def _send(self) -> int:
        while not self._unsent:
            if (chunk := next(self._chunks, None)) is None:
                self._close(self._stdin)
                return 0
            self._unsent = memoryview(chunk)
            self._handed_bytes += len(self._unsent)
        count = self._stdin.write(self._unsent) or 0
        self._unsent = self._unsent[count:]
        return count

    def _receive(self, pipe: FileIO, feed: Callable[[bytes], None]) -> int:
        data = pipe.read(self._pipe_bytes)
        if data:
            feed(data)
        elif data is not None:
            self._close(pipe)
        return len(data or b"")

    def _close(self, pipe: FileIO) -> None:
        self._selector.unregister(pipe)
        pipe.close()

    def _await_end_of_output(self) -> None:
        """Wait for any process that still holds stdout, since it may yet write to it."""
        limit_s = self._settings.background_timeout_s
        deadline, late_reads = time.monotonic() + limit_s, 0
        while not self._stdout.closed:
            if late_reads > _DRAIN_READS:
                raise self._failure(
                    f"has exited, but {limit_s:g} s later a process that it left running still "
                    "holds its stdout, so the output may not be whole. Have it `wait` for that "
                    "process, or start the process with >/dev/null if its output does not matter, "
                    "or raise howdah.streaming.background.timeout.",
                    Cause.JOB,
                )
            late_reads += time.monotonic() > deadline
            self._move()
            self._context.progress.tick()

    def _count_unread(self, their_stdin: FileIO) -> None:
        self._stdin.close()
        os.set_blocking(their_stdin.fileno(), False)
        unread = len(their_stdin.read() or b"") + len(self._unsent)
        for chunk in self._chunks:
            unread += len(chunk)
            self._context.progress.tick()
        if unread:
            self._context.counters.add(Counter.UNREAD_INPUT_BYTES, unread)
            self._context.warn(
                f"The {self._role} exited before it had read all of its input. The counter "
                f"'{Counter.UNREAD_INPUT_BYTES.display_name}' says how much was left."
            )

    def _failure(self, what: str, cause: Cause = Cause.CRASH) -> Failed:
        [command] = masked_words([self._command])
        message = f"The {self._role} `{command}` {what}"
        return Failed(Failure(cause=cause, message=message))


class _LineChunker:
    """Gathers bytes into chunks of whole lines."""

    def __init__(self, role: str, chunk_bytes: int, take_lines: Callable[[bytes], None]) -> None:
        self._role, self._chunk_bytes, self._take_lines = role, chunk_bytes, take_lines
        self._wanted = chunk_bytes
        self._pending = bytearray()
        self._ends = LineEnds()

    def feed(self, data: bytes) -> None:
        self._pending += data
        while len(self._pending) >= self._wanted:
            head = bytes(memoryview(self._pending)[: self._wanted])
            if length := self._ends.whole_lines(head):
                del self._pending[:length]
                self._wanted = self._chunk_bytes
                self._take_lines(with_line_feeds(head[:length], self._ends))
            elif self._wanted < MAX_RECORD_BYTES:
                self._wanted = min(2 * self._wanted, MAX_RECORD_BYTES)
            else:
                raise JobMistake(
                    f"The {self._role} wrote a line of over {format_size(MAX_RECORD_BYTES)}, the "
                    "limit for one record. End each record with a line feed."
                )

    def close(self) -> None:
        if self._pending:
            self._take_lines(with_line_feeds(bytes(self._pending), self._ends))


def _pipe(stack: ExitStack) -> tuple[FileIO, FileIO]:
    reader, writer = os.pipe()
    return stack.enter_context(FileIO(reader, "r")), stack.enter_context(FileIO(writer, "w"))


def _held(reader: FileIO) -> int:
    """How many bytes wait in a pipe."""
    return int.from_bytes(fcntl.ioctl(reader, termios.FIONREAD, bytes(4)), sys.byteorder)


def _enlarge(pipe: FileIO) -> int:
    """Returns the pipe's size. Only Linux can change it, and only within a quota."""
    if set_size := getattr(fcntl, "F_SETPIPE_SZ", None):
        with suppress(OSError):
            return fcntl.fcntl(pipe, set_size, _PIPE_BYTES)
    return _DEFAULT_PIPE_BYTES


def _ending(status: int) -> str:
    if status > 0:
        return f"exited with status {status}"
    return f"died of signal {-status} ({signal.strsignal(-status)}), which is status {128 - status}"
