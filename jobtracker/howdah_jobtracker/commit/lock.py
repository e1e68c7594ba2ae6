"""The expiring lock under which an output is changed step by step.

It is a few files in the output's folder `_howdah_commit`:

    lock                           Made by a conditional create. Of two that come at once, it
                                   says which stays.
    JOB.TOKEN.LEASE_MS.claim       Its owner wants the lock, and has it once a listing shows no
                                   other live claim.
    JOB.TOKEN.LEASE_MS.alive       Written again and again, to renew the claim.
    JOB.TOKEN.LEASE_MS.plan        The commit is decided. It counts only beside its claim.
    JOB.TOKEN.LEASE_MS.ended       The owner has gone, so nobody need wait.

No claim's name is ever used again, so a paused owner's late write or delete touches no other's.
A claim's age is measured against a new one's, by the file system's clock and no machine's.
"""

import random
import re
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass

from howdah_common.errors import HowdahError, PathExists, PathNotFound
from howdah_common.fs.filesystem import COMMIT_FOLDER, FileSystem
from howdah_common.fs.local import LocalFileSystem
from howdah_common.fs.renaming import RenamingFileSystem
from howdah_common.threads import in_thread
from howdah_jobtracker.commit.target import LockBusy, OutputFileSystem

TRIES = 4
BACK_OFF_S = 0.2
CLOCK_STEP_MS = 1000  # Object stores count whole seconds.
_GATE = "lock"
_NAME = re.compile(r"((\w+)\.[0-9a-f]+\.(\d+))\.(claim|alive|plan|ended)")


@dataclass(frozen=True)
class Claim:
    stem: str  # Its files' path, less their endings.
    job_id: str
    lease_ms: int
    written_ns: dict[str, int]  # By ending.

    @property
    def is_decided(self) -> bool:
        return {"claim", "plan"} <= self.written_ns.keys()

    def is_live(self, now_ns: int) -> bool:
        if "ended" in self.written_ns or "claim" not in self.written_ns:
            return False
        return now_ns - max(self.written_ns.values()) < (self.lease_ms + CLOCK_STEP_MS) * 10**6


def claims_on(fs: FileSystem, output: str) -> list[Claim]:
    folder = f"{output}/{COMMIT_FOLDER}"
    found = defaultdict[tuple[str, ...], dict[str, int]](dict)
    for file in fs.list_files(folder):
        if name := _NAME.fullmatch(file.place):
            found[name.groups()[:3]][name[4]] = file.modified_ns
    return [
        Claim(f"{folder}/{stem}", job_id, int(lease_ms), times)
        for (stem, job_id, lease_ms), times in found.items()
    ]


def drop(fs: OutputFileSystem, claims: Iterable[Claim]) -> None:
    fs.delete_all(f"{claim.stem}.{ending}" for claim in claims for ending in claim.written_ns)


def tidy(fs: OutputFileSystem, output: str, paths: Iterable[str] = ()) -> None:
    """Delete `paths`, the gate and, unless others have files in it, the lock's folder."""
    fs.delete_all([*paths, f"{output}/{COMMIT_FOLDER}/{_GATE}"])
    if isinstance(fs, RenamingFileSystem):
        fs.delete_if_empty(f"{output}/{COMMIT_FOLDER}")


class Lock:
    """Held within `with`. If that ends while a plan is recorded, the plan stays for the next."""

    def __init__(self, fs: OutputFileSystem, output: str, job_id: str, lease_ms: int) -> None:
        self._fs, self._output, self._job_id, self._lease_ms = fs, output, job_id, lease_ms
        self._folder = f"{output}/{COMMIT_FOLDER}"
        self._token = self.stem = ""
        self.earlier: list[Claim] = []  # The claims of owners that have gone or lapsed.
        self.has_plan = False
        self._renewed_at = (0.0, 0.0)
        self._released = threading.Event()

    def __enter__(self) -> "Lock":
        try:
            self._acquire()
        except BaseException:
            with suppress(HowdahError):
                tidy(self._fs, self._output, [f"{self.stem}.claim"])
            raise
        self._renewing = in_thread(self._renew, "lock")
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._released.set()
        self._renewing.result()
        with suppress(HowdahError) if error else nullcontext():
            if self.has_plan:
                self._fs.put(f"{self.stem}.ended", b"")
            else:
                endings = "plan", "claim", "alive"
                tidy(self._fs, self._output, (f"{self.stem}.{ending}" for ending in endings))
        if isinstance(error, HowdahError):
            self.check()  # Once the lock has expired, an error may be the next owner's doing.

    @property
    def has_lapsed(self) -> bool:
        """One clock stands still while the machine sleeps, and the other can be set back."""
        ages = (now - then for now, then in zip(_clocks(), self._renewed_at, strict=True))
        return max(ages) * 1000 > 0.8 * self._lease_ms

    def check(self) -> None:
        """Call this before each change to the output."""
        if self.has_lapsed:
            raise LockBusy(f"The lock on {self._output} expired before the commit was done")

    def record(self, plan: bytes) -> None:
        self.check()
        self.has_plan = True  # It may arrive though the call fails.
        self._fs.put(f"{self.stem}.plan", plan)
        self.check()

    def _acquire(self) -> None:
        fs, has_gate, holder = self._fs, False, "another job"
        for _ in range(TRIES):
            if not has_gate:
                self._token, self._renewed_at = secrets.token_hex(8), _clocks()
                self.stem = f"{self._folder}/{self._job_id}.{self._token}.{self._lease_ms}"
                gate = in_thread(self._take_gate, "lock")
                with suppress(PathNotFound):  # The last holder has just removed the folder.
                    fs.put(f"{self.stem}.claim", b"")
                has_gate = gate.result()
            claims = {claim.stem: claim for claim in claims_on(fs, self._output)}
            if own := claims.pop(self.stem, None):
                now_ns, self.earlier = own.written_ns["claim"], list(claims.values())
                # A job takes one step at a time, so its own earlier claims have no owner.
                live = [c for c in self.earlier if c.job_id != self._job_id and c.is_live(now_ns)]
                if not live:
                    return self._delete_half_written()
                holder = live[0].job_id
            if not (has_gate := has_gate and bool(own)):
                fs.delete_all([f"{self.stem}.claim"])
            time.sleep(random.uniform(0, BACK_OFF_S))
        raise LockBusy(f"Waiting for {holder} to commit {self._output}, or for its lock to expire")

    def _delete_half_written(self) -> None:
        if isinstance(self._fs, LocalFileSystem):
            places = (file.place for file in self._fs.list_files(self._folder))
            self._fs.delete_all(f"{self._folder}/{p}" for p in places if p.startswith("."))

    def _take_gate(self) -> bool:
        try:
            self._fs.put(f"{self._folder}/{_GATE}", self._token.encode(), new=True)
        except (PathExists, PathNotFound):
            return False
        return True

    def _renew(self) -> None:
        while not self._released.wait(self._lease_ms / 4000) and not self.has_lapsed:
            began = _clocks()
            with suppress(HowdahError):
                self._fs.put(f"{self.stem}.alive", b"")
                if not self.has_lapsed:
                    self._renewed_at = began


def _clocks() -> tuple[float, float]:
    return time.monotonic(), time.time()
