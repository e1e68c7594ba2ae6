"""The plan attempt's part: it makes the job's keys, and says what has changed since its last run.

Each run leaves a record of its fingerprints and input files under the job's *lineage*, which an
edit does not change. That record never decides what a plain `--resume` reuses.
"""

import pickle
import time
from collections.abc import Callable, Iterator
from zlib import crc32

from howdah_common.messages import Message
from howdah_engine.fingerprint.reads import changed_read
from howdah_engine.fingerprint.sides import Sides
from howdah_engine.plan.splits import read_split
from howdah_engine.protocol.errors import JobMistake
from howdah_engine.protocol.fingerprints import Fingerprint
from howdah_engine.protocol.kept_tasks import FinishedTask
from howdah_engine.protocol.messages import Assignment, Kind, Outcome, Plan, Split
from howdah_engine.protocol.resuming import OUT_OF_DATE, Keys, Memo, Origin, digest, work_name
from howdah_engine.reuse.keeping import keep
from howdah_engine.runtime.context import Context
from howdah_engine.runtime.host import Host

VERSIONS_REMEMBERED = 8


class _Version(Message):
    map: Fingerprint
    reduce: Fingerprint

    def key(self, with_code: bool = True) -> str:
        return digest(self.map.key(with_code), self.reduce.key(with_code))


class _Run(Message):
    versions: list[_Version]  # Of the job's code, newest first. Each fix was promised harmless.
    files: dict[str, int]  # A checksum of each input file's version, by its name.
    split_count: int


class PlanWork:
    def __init__(self, assignment: Assignment, host: Host) -> None:
        """Make this before the job is loaded, which may change the environment."""
        self._assignment, self._host = assignment, host
        earlier = assignment.resuming and assignment.resuming.earlier
        self._changed_read = changed_read(earlier.reads, assignment, host) if earlier else ""

    def plan(self, context: Context, make_plan: Callable[[], Plan]) -> Outcome:
        assignment, cache, orders = self._assignment, self._host.cache, self._assignment.resuming
        if not (cache and orders):
            self._refuse_to_replace([])
            return Outcome(plan=make_plan())
        with context.progress.watching(lambda: int(time.process_time())):
            sides = Sides(context)
        plan = make_plan()
        name = work_name(orders.lineage, Kind.PLAN, 0)
        entry = cache.get(digest(assignment.user, name)) if orders.resume else None
        last = _Run.unpack(entry.record) if entry else None
        if last and plan.combining:
            # A reducer that has become a fold is no reason to run finished maps again.
            plain = plan.model_copy(update={"combining": None})
            keys_of = (
                each.key(orders.resume is True)
                for each in (sides.of(plain)[0], last.versions[0].map)
            )
            plan = plain if len(set(keys_of)) == 1 else plan
        map_side, reduce_side = sides.of(plan)
        now, files = _Version(map=map_side, reduce=reduce_side), dict[str, int]()
        splits = [_identified(split, orders.origins, files) for split in plan.splits]
        # The promise of --keep-finished covers the edit since the last run, and no earlier one.
        is_promised = last and (orders.resume == "keep-finished" or last.versions[0] == now)
        older = [v for v in last.versions if v.key() != now.key()] if last and is_promised else []
        run = _Run(
            versions=[now, *older][:VERSIONS_REMEMBERED], files=files, split_count=len(splits)
        )
        keys = self._keys(run.versions if orders.resume == "keep-finished" else [now], splits)
        reasons = [map_side.doubt, reduce_side.doubt, *_changes(last, run), self._changed_read]
        plan = plan.model_copy(update={"splits": splits, "keys": keys})
        task = FinishedTask(
            key=digest(assignment.user, name),
            user=assignment.user,
            job_name=plan.name or orders.name,
            record=run.pack(),
            is_plan=True,
        )

        if (earlier := orders.earlier) and earlier.key in keys.job and not self._changed_read:
            if not earlier.is_tainted or orders.resume == "keep-finished":
                nothing = {"splits": [], "reducers": 0, "up_to_date": earlier}
                if run != last:  # An edit was undone, and the next is compared with this run.
                    keep(task, Memo(), assignment, self._host)
                return Outcome(plan=plan.model_copy(update=nothing))
            reasons.append("it came from --keep-finished")
        reasons = list(dict.fromkeys(filter(None, reasons)))
        self._refuse_to_replace(reasons)
        if orders.resume and not last and not reasons:
            reasons = ["no earlier run of this job is kept"]
        memo = keep(task, Memo(work=name, reasons=reasons), assignment, self._host)
        return Outcome(plan=plan, memo=memo)

    def _keys(self, versions: list[_Version], splits: list[Split]) -> Keys:
        now = versions[0]
        if now.map.doubt:
            return Keys()
        maps = [v.map.key() for v in versions if v.map.key(False) == now.map.key(False)]
        inputs = digest([split.identity for split in splits])
        alike = [] if now.reduce.doubt else [v for v in versions if v.key(False) == now.key(False)]
        reduces = [digest(version.key(), inputs) for version in alike]
        return Keys(
            map=list(dict.fromkeys(maps)),
            reduce=reduces,
            # A table that was added to has more in it than the job wrote.
            job=[digest(key, self._assignment.overwrite == "partitions") for key in reduces],
            by_position=now.map.by_position,
        )

    def _refuse_to_replace(self, reasons: list[str]) -> None:
        assignment = self._assignment
        if assignment.resuming and assignment.resuming.earlier and not assignment.overwrite:
            why = f": {'; '.join(reasons)}" if reasons else ""
            raise JobMistake(f"{OUT_OF_DATE}{why}. Choose another path or pass --overwrite.")


def _identified(split: Split, origins: dict[str, Origin], files: dict[str, int]) -> Split:
    """This also adds the split's files to `files`."""
    parts = []
    for index, piece in read_split(split):
        name, version = piece.path, piece.version
        if (origin := origins.get(name)) and origin.version == version:
            name, version = origin.name, origin.identity
        files[name] = crc32(version.encode())
        has_more = piece.detail is not None or piece.folder_columns
        more = pickle.dumps((piece.detail, piece.folder_columns)) if has_more else b""
        more += repr(piece.logged).encode() if piece.logged else b""
        parts.append((index, name, version, piece.start, piece.end, more))
    return split.model_copy(update={"identity": digest(parts)})


def _changes(last: _Run | None, run: _Run) -> Iterator[str]:
    if not last:
        return
    before, now = last.versions[0], run.versions[0]
    yield from now.map.changes(before.map)
    yield from now.reduce.changes(before.reduce)
    same = run.files.keys() & last.files.keys()
    counts = {
        ("is new", "are new"): len(run.files) - len(same),
        ("changed", "changed"): sum(run.files[name] != last.files[name] for name in same),
        ("is gone", "are gone"): len(last.files) - len(same),
    }
    for (one, many), count in counts.items():
        if count:
            yield f"1 file {one}" if count == 1 else f"{count:,} files {many}"
    if run.split_count != last.split_count and not any(counts.values()):
        yield "the splits changed"
