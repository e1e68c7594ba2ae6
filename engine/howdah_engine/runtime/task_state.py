"""What lies behind `task` in one attempt: its counts, its status and its further outputs."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from threading import get_ident
from typing import Any

from howdah_common.conf.properties import Conf
from howdah_engine.columnar.snapshots import FIELD_BYTES, snapshot
from howdah_engine.job import Job
from howdah_engine.protocol.counters import MAX_NAME_CHARACTERS, is_standard
from howdah_engine.protocol.errors import JobMistake, on_local_disk, show
from howdah_engine.protocol.settings import EngineSettings
from howdah_engine.runtime.spool import Spool

MAX_STATUS_CHARACTERS = 1000
_BUFFER_BYTES = 1 << 20
# This takes an output's name, keys and values. A plan and a replay have none, and drop them.
Write = Callable[[str, list[Any], list[Any]], None] | None


class TaskState:
    def __init__(
        self, attempt_id: str, conf: Conf, params: Conf, job: Job, scratch: Path, write: Write
    ) -> None:
        self.attempt_id = attempt_id
        self.conf = conf
        self.params = {**job.params, **params}
        self.input_path = ""
        self.counts: dict[str, int] = {}
        self.status = ""
        self.calls = 0  # Calls of `set_status` and `write` show that the task is not hung.
        self.has_changed = False  # Whether anything was counted or written since `hold`.
        self.files_folder = scratch / "output"
        self._write_named = write or (lambda *_: None)
        self._thread = get_ident()
        self._outputs = job.outputs
        self._max_counters = EngineSettings.from_conf(conf).max_counters
        self._buffers: dict[str, tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
        self._buffered_bytes = 0
        self._held = Spool(scratch, _BUFFER_BYTES)
        self._holds_writes = False  # This is quicker to ask, for every record, than the spool.
        self._counts_before: dict[str, int] | None = None

    def add_counter(self, name: str) -> None:
        if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_CHARACTERS:
            raise JobMistake(
                f"A counter's name is a str of 1 to {MAX_NAME_CHARACTERS} characters, not "
                f'{show(name)}. Write, for example: task.count("empty lines")'
            )
        if is_standard(name):
            raise JobMistake(f"{name} is a standard counter. Give yours another name.")
        if len(self.counts) >= self._max_counters:
            raise JobMistake(
                f"The counter {name!r} is one more than the {self._max_counters} that a job may "
                "have. To count by a value in the data, yield that value as a key. Or raise "
                "mapreduce.job.counters.max."
            )
        self.counts[str.__str__(name)] = 0

    def set_status(self, text: str) -> None:
        text = str(text)
        is_long = len(text) > MAX_STATUS_CHARACTERS
        self.status = f"{text[:MAX_STATUS_CHARACTERS]}..." if is_long else text
        self.calls += 1

    def output_dir(self) -> Path:
        with on_local_disk(self.files_folder):
            self.files_folder.mkdir(exist_ok=True)
        return self.files_folder

    def write(self, name: str, key: Any, value: Any) -> None:
        if name not in self._outputs:
            raise JobMistake(
                f"task.write({show(name)}, ...) names no output of this job. Declare it: "
                f"Job(..., outputs={{{show(name)}: Text()}})"
            )
        if get_ident() != self._thread:  # Another thread would race with a flush, and lose records.
            raise JobMistake(
                "task.write() works only in the thread that the task called. Return the result "
                "from the other thread, and write it there."
            )
        (key, key_bytes), (value, value_bytes) = snapshot(key), snapshot(value)
        size_bytes = key_bytes + value_bytes + 2 * FIELD_BYTES
        self.calls += 1
        if self._counts_before is None:
            self._buffer(name, key, value, size_bytes)
        else:
            self.has_changed = self._holds_writes = True
            self._held.add((name, key, value, size_bytes), size_bytes)

    def hold(self) -> None:
        """Hold back counts and writes until `keep`, `drop` or the next record's `hold`."""
        if self._holds_writes:
            self.keep()
        self._counts_before, self.has_changed = self.counts.copy(), False

    def keep(self) -> None:
        self._counts_before = None
        if self._holds_writes:
            self._holds_writes = False
            for write in self._held.drain():
                self._buffer(*write)

    def drop(self) -> None:
        assert self._counts_before is not None
        self.counts, self._counts_before = self._counts_before, None
        self._held.clear()

    def flush(self) -> None:
        self._buffered_bytes = 0
        for name in list(self._buffers):
            self._write_named(name, *self._buffers.pop(name))

    def _buffer(self, name: str, key: Any, value: Any, size_bytes: int) -> None:
        keys, values = self._buffers[name]
        keys.append(key)
        values.append(value)
        self._buffered_bytes += size_bytes
        if self._buffered_bytes > _BUFFER_BYTES:
            self.flush()
