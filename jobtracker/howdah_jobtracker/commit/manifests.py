"""Compares the winners' manifests with what a job's work folder holds. It does no I/O.

A file lies in its attempt's folder until it is gathered, and in the staged folder from then on.

Say that the winners `r0` and `r1` list `part-0` (10 bytes) and `part-1` (20 bytes), and that a
JobTracker died halfway through gathering. The work folder holds:

    output/part-0   10 bytes   It is gathered, and whole.
    r1/part-1       20 bytes   It is whole, so `r1` is ungathered.
    output/notes               No manifest lists it, so it is a stray, to be deleted.

If `part-1` had 15 bytes, or were missing, that would be damage, and the staged folder would be
given up. Both winners would then be incomplete: `r1` has lost its file, and `r0`'s has moved.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from howdah_common.errors import PathExists
from howdah_common.fs.filesystem import SUCCESS_MARKER, ListedFile
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.messages import Manifest, Outcome

STAGED = "output"  # The name of the staged folder within the work folder.
RECEIPT = "committed"  # The name there of the file that a stepwise commit leaves.

Sizes = dict[str, int]  # By path.


class FilesLost(Exception):
    """Nothing is published. That may work once the tasks of `reruns` have run again."""

    def __init__(self, damage: str, reruns: list[str]) -> None:
        self.damage, self.reruns = damage, reruns


@dataclass
class Comparison:
    """Paths are relative to the work folder."""

    damage: str = ""  # The first file that is not as it was written.
    has_marker: bool = False
    strays: list[str] = field(default_factory=list)  # Files that no manifest lists.
    ungathered: list[str] = field(default_factory=list)  # Winners with files still to move.
    # Winners that must run again if the staged folder is given up.
    incomplete: list[str] = field(default_factory=list)

    @property
    def is_ready(self) -> bool:
        """Whether the staged folder holds the marker, and all that is listed."""
        return self.has_marker and not (self.damage or self.ungathered)


def by_folder(files: Iterable[ListedFile]) -> dict[str, Sizes]:
    """Split the listing of a work folder. A folder that it lacks reads as empty."""
    folders: defaultdict[str, Sizes] = defaultdict(dict)
    for file in files:
        folder, _, path = file.place.partition("/")
        folders[folder][path] = file.size_bytes
    return folders


class Manifests:
    def __init__(self, winners: Mapping[str, bytes], found: dict[str, Sizes]) -> None:
        """`winners` has each attempt's packed outcome."""
        self._files: dict[str, Sizes] = {}
        self.by_winner: dict[str, Manifest] = {}
        least_bytes: dict[str, int] = {}
        for winner, packed in winners.items():
            outcome = Outcome.unpack(packed)
            if outcome.manifest:
                self.by_winner[winner] = outcome.manifest
            else:
                counted = outcome.counters.get(Counter.BYTES_WRITTEN, 0)
                least_bytes[winner] = counted + outcome.skipped
            self._files[winner] = outcome.manifest.files if outcome.manifest else {**found[winner]}
            self._files[winner].pop(SUCCESS_MARKER, None)  # The commit writes its own.
        self._places: set[str] = set()
        for files in self._files.values():
            if twice := self._places.intersection(files):
                raise PathExists(f"Two tasks wrote {min(twice)}. Put task.attempt_id in its name.")
            self._places.update(files)
        self._damage = ""
        self._doubted: set[str] = set()
        if least_bytes:
            self._vouch_by_counters(least_bytes, found[STAGED])

    def _vouch_by_counters(self, least_bytes: dict[str, int], staged: Sizes) -> None:
        """Winners of version 0.1 have no manifests. What is there is theirs, if it is enough."""
        lacking = {w: least - sum(self._files[w].values()) for w, least in least_bytes.items()}
        short = [winner for winner, count in lacking.items() if count > 0]
        gathered = {path: staged[path] for path in staged.keys() - self._places - {SUCCESS_MARKER}}
        if sum(lacking[winner] for winner in short) > sum(gathered.values()):
            self._damage = f"A file of {short[0]} was deleted or cut short"
        self._doubted = set(least_bytes if gathered else short)
        self._files[next(iter(least_bytes))] |= gathered

    def compare(self, found: dict[str, Sizes]) -> Comparison:
        result, unclaimed = Comparison(self._damage), found[STAGED].copy()
        result.has_marker = unclaimed.pop(SUCCESS_MARKER, None) is not None
        for winner, files in self._files.items():
            own = found[winner]
            result.strays += (f"{winner}/{path}" for path in own if path not in files)
            if not files.keys().isdisjoint(own):
                result.ungathered.append(winner)
            if winner in self._doubted or not files.items() <= own.items():
                result.incomplete.append(winner)
            for path, written in files.items():
                size = own[path] if path in own else unclaimed.pop(path, None)
                if size != written and not result.damage:
                    change = f"went from {written:,} bytes to {size or 0:,}"
                    how = "was deleted or moved" if size is None else change
                    result.damage = f"The file {path} of {winner} {how}"
        result.strays += (f"{STAGED}/{path}" for path in unclaimed)
        return result
