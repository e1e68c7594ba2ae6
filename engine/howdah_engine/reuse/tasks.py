"""A map's or a reduce's kept work: finding it, checking it, restoring it, and making it.

A map's key has the fingerprint of the job's map side, and its split's identity. A reduce's has
those of both sides and of the whole input, and its record has the checksums of all that it fetched.
So a reduce runs again if a map did, and gave other pairs.
"""

import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from time import monotonic

from howdah_common.kept.cache import Entry
from howdah_common.messages import Message
from howdah_engine.fingerprint.reads import Recorder, changed_read, recording
from howdah_engine.plan.growing import types_if_alike
from howdah_engine.protocol.counters import Counter, without_times
from howdah_engine.protocol.kept_tasks import MAP_OUTPUT, FinishedTask, kept_in
from howdah_engine.protocol.map_output import Segment
from howdah_engine.protocol.messages import Assignment, Kind, Outcome, Progress, TableTypes
from howdah_engine.protocol.resuming import Memo, digest, work_name
from howdah_engine.reuse.keeping import keep
from howdah_engine.runtime.host import Host

REPORT_INTERVAL_S = 0.2
DAMAGED = "some kept work was damaged"
OTHER_TYPES = "the output table's types changed"
_PART_NUMBER = re.compile(r"((?:^|/)part-(?:m-)?)(\d{5,})(?=[^/]*\Z)")


class _Record(Message):
    outcome: Outcome
    memo: Memo
    index: int
    fetched: str
    table: str  # A digest of the schema of the table that the job added to, if there was one.


class TaskWork:
    """The attempt runs with this one's `host`, so that a reduce fetches only once."""

    def __init__(self, assignment: Assignment, host: Host, is_spooled: bool) -> None:
        self._assignment, self._given, self._is_spooled = assignment, host, is_spooled
        self.host = replace(host, fetch=self._fetch)
        self._orders = assignment.resuming if host.cache else None
        self._keys = self._find_keys()
        self._table = digest(assignment.table_schema) if assignment.table_schema else ""
        self._segments: list[Segment] | None = None
        self._reads: dict[str, str] | None = None
        self._reasons: list[str] = []
        self._ticks, self._reported_at = 0, monotonic()

    def reuse(self) -> Outcome | None:
        """Call this before the job is loaded. The outcome's files are then in their places."""
        cache, orders = self.host.cache, self._orders
        if not (cache and orders and orders.may_reuse):
            return None
        for age, key in enumerate(self._keys):
            if entry := cache.get(key):
                record = _Record.unpack(entry.record)
                if reason := self._objection(record):
                    self._reasons.append(reason)
                elif outcome := self._restore(entry, record):
                    changes = {
                        "work": self._name(),
                        "is_reused": True,
                        "is_of_earlier_code": age > 0,
                        "is_tainted": age > 0 or record.memo.is_tainted,
                        "kept": kept_in(cache, 1, sum(entry.sizes.values())),
                    }
                    memo = record.memo.model_copy(update=changes)
                    return outcome.model_copy(update={"memo": memo})
        return None

    @contextmanager
    def recording(self, begun: Recorder | None) -> Iterator[None]:
        if not self._keys:
            if begun:  # A later attempt in this process may depend on what this one reads.
                begun.lose_track()
            yield
            return
        with recording(self._assignment, self.host, begun) as recorder:
            yield
        self._reads = recorder.reads

    def keep(self, outcome: Outcome) -> Outcome:
        assignment, orders = self._assignment, self._orders
        if not (orders and outcome.manifest):
            return outcome
        memo = Memo(
            work=self._name(),
            identity=secrets.token_hex(16),
            reads=self._reads,
            is_tainted=assignment.kind is Kind.REDUCE and len(orders.keys.map) > 1,
        )
        if self._reads is not None:
            manifest = outcome.manifest.model_copy(update={"uploads": {}})
            record = _Record(
                outcome=outcome.model_copy(update={"manifest": manifest}),
                memo=memo,
                index=assignment.index,
                fetched=self._fetched(),
                table=self._table,
            )
            task = FinishedTask(
                key=self._keys[0],
                user=assignment.user,
                job_name=orders.name,
                record=record.pack(),
                is_due=outcome.counters[Counter.TASK_MILLISECONDS] >= orders.due_ms,
                map_output="" if outcome.checksum is None else str(self.host.map_output),
                folder=assignment.attempt_output,
                is_spooled=self._is_spooled,
                files=manifest.files,
            )
            memo = keep(task, memo, assignment, self.host)
        elif self._keys:
            self._reasons.append("what the job's code reads cannot be tracked")
        memo = memo.model_copy(update={"reasons": self._reasons})
        return outcome.model_copy(update={"memo": memo})

    def tick(self, phase: str = "") -> None:
        self._ticks += 1
        if monotonic() - self._reported_at >= REPORT_INTERVAL_S:
            self._reported_at = monotonic()
            self.host.report(Progress(ticks=self._ticks, phase=phase))

    def _find_keys(self) -> list[str]:
        assignment = self._assignment
        if not self._orders or assignment.kind is Kind.PLAN:
            return []
        keys = self._orders.keys
        if not assignment.split:
            return [digest(assignment.user, key, assignment.index) for key in keys.reduce]
        position = (assignment.index, assignment.maps) if keys.by_position else ()
        records = assignment.split.identity, assignment.overlap_bytes
        return [digest(assignment.user, key, records, position) for key in keys.map]

    def _name(self) -> str:
        assignment, split = self._assignment, self._assignment.split
        assert self._orders
        identity = split.identity if split else ""
        return work_name(self._orders.lineage, assignment.kind, assignment.index, identity)

    def _fetch(self, on_progress: Callable[[int], None]) -> list[Segment]:
        if self._segments is None:
            self._segments = self._given.fetch(on_progress)
        return self._segments

    def _fetched(self) -> str:
        if self._assignment.kind is not Kind.REDUCE:
            return ""
        segments = self._fetch(lambda _: self.tick("shuffle"))
        return digest([(segment.size_bytes, segment.checksum) for segment in segments])

    def _objection(self, record: _Record) -> str:
        assignment, manifest = self._assignment, record.outcome.manifest
        assert self._orders and manifest
        if record.memo.is_tainted and self._orders.resume is True:
            return "their kept work came from --keep-finished"
        if manifest.files and record.table and not assignment.table_schema:
            return OTHER_TYPES
        numbers = (_PART_NUMBER.search(place) for place in manifest.files)
        if record.index != assignment.index and not all(
            found and int(found[2]) == record.index for found in numbers
        ):
            return "tasks that name their own files have new numbers"
        if reason := changed_read(record.memo.reads or {}, assignment, self.host):
            return reason
        return "" if record.fetched == self._fetched() else "a map ran again, and gave other pairs"

    def _restore(self, entry: Entry, record: _Record) -> Outcome | None:
        assignment, outcome, fs = self._assignment, record.outcome, self.host.fs
        assert outcome.manifest
        is_sound = outcome.checksum is None or entry.link(MAP_OUTPUT, self.host.map_output)
        files, sizes = {}, entry.sizes
        for place, size_bytes in outcome.manifest.files.items():
            if not (is_sound := is_sound and sizes[place] == size_bytes):
                break
            moved = place
            if record.index != assignment.index:
                moved = _PART_NUMBER.sub(rf"\g<1>{assignment.index:05}", place)
            files[moved] = size_bytes
            with fs.create(f"{assignment.attempt_output}/{moved}") as file:
                is_sound = entry.copy(place, self._ticking(file.write))
        types: TableTypes | None = outcome.manifest.types
        if is_sound and files and record.table != self._table:
            folder, schema = assignment.attempt_output, assignment.table_schema
            types = types_if_alike(fs, folder, list(files), schema)
        if not is_sound or types is None:
            self._reasons.append(OTHER_TYPES if is_sound else DAMAGED)
            self.host.map_output.unlink(missing_ok=True)  # It may be a link into the cache.
            fs.delete(assignment.attempt_output)
            return None
        counter = Counter.REUSED_MAPS if assignment.kind is Kind.MAP else Counter.REUSED_REDUCES
        changes = {
            "manifest": outcome.manifest.model_copy(update={"files": files, "types": types}),
            "counters": without_times(outcome.counters) | {counter.value: 1},
        }
        return outcome.model_copy(update=changes)

    def _ticking(self, write: Callable[[bytes], object]) -> Callable[[bytes], None]:
        def write_and_tick(chunk: bytes) -> None:
            write(chunk)
            self.tick()

        return write_and_tick
