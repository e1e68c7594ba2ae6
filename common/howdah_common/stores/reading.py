"""Reads objects by ranges, several at a time, ahead of their reader and within a memory limit."""

import io
import threading
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from howdah_common.fs.filesystem import Span
from howdah_common.threads import in_thread

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MEMORY_BYTES = 32 << 20
# A request for less takes no less time.
LEAST_BYTES = 64 << 10
KEPT_BYTES = 2 << 20
CHUNKS_IN_MEMORY = 4
MAX_REQUESTS = 32

Fetch = Callable[[Span], bytes]


class _Chunk(NamedTuple):
    start: int
    end: int
    data: Future[bytes]


class _Stream:
    """A span that is read from front to back. Its chunks grow, so that the first comes soon.

    If it is only a guess that the span will be read, no more is fetched ahead than has been read.
    """

    def __init__(self, fetch: Fetch, span: Span, memory_bytes: int, is_guess: bool = False) -> None:
        self.span, self._fetch, self._is_guess = span, fetch, is_guess
        self._memory_bytes = max(memory_bytes, LEAST_BYTES)
        self._chunks: deque[_Chunk] = deque()
        self._asked = span.start  # All before this offset has been requested.
        self._lock = threading.Lock()

    def start(self) -> None:
        with self._lock:
            if self._asked == self.span.start:
                self._ask(self.span.start, 0)

    def view(self, offset: int, wanted: int) -> memoryview | None:
        """Some bytes from `offset` on, unless that lies behind this stream or beyond it."""
        with self._lock:
            chunks = self._chunks
            first = chunks[0].start if chunks else self._asked
            if not first <= offset < self.span.end or (self._is_guess and offset > self._asked):
                return None
            if offset > self._asked and not self._is_kept(offset):
                chunks.clear()
                self._asked = offset
            while chunks and chunks[0].end <= offset and not self._is_kept(offset):
                chunks.popleft()
            self._ask(offset, wanted)
            chunk = next(chunk for chunk in chunks if offset < chunk.end)
        return memoryview(chunk.data.result())[offset - chunk.start :]

    def _is_kept(self, offset: int) -> bool:
        """Readers probe a span's start, and then go back."""
        return offset - self.span.start < KEPT_BYTES

    def _ask(self, offset: int, wanted: int) -> None:
        span, chunks = self.span, self._chunks
        most = max(self._memory_bytes // CHUNKS_IN_MEMORY, LEAST_BYTES)
        least = max(wanted, LEAST_BYTES) if self._is_guess else most // 4
        horizon = offset + max(wanted, offset - span.start) if self._is_guess else span.end
        while self._asked < min(horizon, span.end):
            size = min(most, max(least, self._asked - span.start, LEAST_BYTES))
            end = span.end if self._asked + size + LEAST_BYTES >= span.end else self._asked + size
            if self._asked > offset and end - chunks[0].start > self._memory_bytes:
                return
            fetch = partial(self._fetch, span._replace(start=self._asked, end=end))
            chunks.append(_Chunk(self._asked, end, in_thread(fetch, "fetch")))
            self._asked = end


class ReadAhead:
    """Fetches the spans that a caller has announced, from the one that is being read onwards."""

    def __init__(self, fetch: Fetch, spans: Sequence[Span] = (), memory_bytes: int = 0) -> None:
        self.fetch, self.memory_bytes = fetch, memory_bytes or MEMORY_BYTES
        self._waiting = deque(span for span in spans if span.start < span.end)
        self._paths = Counter(span.path for span in self._waiting)
        self._started: deque[_Stream] = deque()
        self._lock = threading.Lock()
        self._start_more()

    def turn_to(self, path: str) -> None:
        """Give up the spans before those of `path`, if it has any."""
        with self._lock:
            while self._paths[path] and self._started[0].span.path != path:
                self._pass_first()
            self._start_more()

    def holds(self, span: Span) -> bool:
        return self._stream_with(span) is not None

    def view(self, span: Span) -> memoryview | None:
        """Some of a span's first bytes, if they were announced. Earlier spans are given up."""
        if not (stream := self._stream_with(span._replace(end=span.start + 1))):
            return None
        with self._lock:
            if stream is not self._started[0] and stream in self._started:
                while stream is not self._started[0]:
                    self._pass_first()
                self._start_more()
        return stream.view(span.start, span.end - span.start)

    def _stream_with(self, span: Span) -> _Stream | None:
        with self._lock:
            for stream in self._started:
                own = stream.span
                if own[:2] == span[:2] and own.start <= span.start and span.end <= own.end:
                    return stream
        return None

    def _pass_first(self) -> None:
        self._paths[self._started.popleft().span.path] -= 1
        if not self._started:
            self._take_next()

    def _take_next(self) -> None:
        self._started.append(_Stream(self.fetch, self._waiting.popleft(), self.memory_bytes))

    def _start_more(self) -> None:
        """One stream more than fits is made, so that it is found when its turn comes."""
        held = 0
        for index in range(min(len(self._started) + len(self._waiting), MAX_REQUESTS)):
            if index == len(self._started):
                self._take_next()
            span = self._started[index].span
            held += span.end - span.start
            if index and held > self.memory_bytes:
                return
            self._started[index].start()


class ObjectReader(io.BufferedIOBase):
    """One version of an object, as a seekable file."""

    def __init__(self, whole: Span, ahead: ReadAhead) -> None:
        self._whole, self._ahead, self._offset = whole, ahead, 0
        ahead.turn_to(whole.path)
        self._ranges: Iterable[tuple[int, int]] | None = None
        self._side_by_side: list[_Stream] = []
        self._guess: _Stream | None = None

    def expect_ranges(self, ranges: Iterable[tuple[int, int]]) -> None:
        """These ranges are about to be read side by side. They are looked at in the next read."""
        self._ranges, self._side_by_side = ranges, []

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        offset += (0, self._offset, self._whole.end)[whence]
        if offset < 0:
            raise OSError(f"{self._whole.path} has no offset {offset}")
        self._offset = offset
        return offset

    def read(self, size: int | None = -1) -> bytes:
        return b"".join(self._views(size))

    def read1(self, size: int = -1) -> bytes:
        return b"".join(islice(self._views(size), 1))

    def readinto(self, buffer: "WriteableBuffer") -> int:
        target, done = memoryview(buffer).cast("B"), 0
        for view in self._views(len(target)):
            target[done : done + len(view)] = view
            done += len(view)
        return done

    def peek(self, size: int = 0) -> bytes:
        """Without this, `readline` would read a byte at a time."""
        return bytes(self._view(1)[:1024]) if self._offset < self._whole.end else b""

    def close(self) -> None:
        self._side_by_side, self._guess = [], None
        super().close()

    def _views(self, size: int | None) -> Iterator[memoryview]:
        if self.closed:
            raise ValueError("read of closed file")
        end = self._whole.end
        if size is not None and size >= 0:
            end = min(end, self._offset + size)
        while (wanted := end - self._offset) > 0:
            view = self._view(wanted)[:wanted]
            self._offset += len(view)
            yield view

    def _view(self, wanted: int) -> memoryview:
        if self._ranges is not None:
            ranges, self._ranges = self._ranges, None
            self._start_ranges(ranges)
        offset, ranged = self._offset, self._side_by_side
        index = bisect_right(ranged, offset, key=lambda stream: stream.span.start)
        if view := (
            (index and ranged[index - 1].view(offset, wanted))
            or self._ahead.view(self._whole._replace(start=offset, end=offset + wanted))
            or (self._guess and self._guess.view(offset, wanted))
        ):
            return view
        rest = self._whole._replace(start=offset)
        self._guess = _Stream(self._ahead.fetch, rest, self._ahead.memory_bytes, is_guess=True)
        view = self._guess.view(offset, wanted)
        assert view
        return view

    def _start_ranges(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Neighbours become one request while they are small. Memory is shared out by size."""
        whole, memory_bytes = self._whole, self._ahead.memory_bytes
        wanted = sorted((max(0, start), min(end, whole.end)) for start, end in ranges)
        total = sum(max(0, end - start) for start, end in wanted)
        spans: list[Span] = []
        for start, end in wanted:
            if spans and start <= spans[-1].end and end - spans[-1].start <= KEPT_BYTES:
                spans[-1] = spans[-1]._replace(end=max(end, spans[-1].end))
            elif start < end:
                spans.append(whole._replace(start=start, end=end))
        for span in spans:
            if self._ahead.holds(span):
                continue
            share = memory_bytes * (span.end - span.start) // total
            stream = _Stream(
                self._ahead.fetch, span, memory_bytes if total <= memory_bytes else share
            )
            self._side_by_side.append(stream)
            stream.start()
