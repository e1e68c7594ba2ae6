"""The plan of a stepwise commit: what it publishes and deletes. It is stored beside its lock."""

from collections.abc import Iterable, Iterator
from typing import Self

from howdah_common.errors import StorageError, UsageError
from howdah_common.fs.filesystem import SUCCESS_MARKER
from howdah_common.messages import Message, unpack
from howdah_engine.protocol.messages import Upload
from howdah_jobtracker.resources import ReplacedPartition

FORMAT_VERSION = 1


class NewFile(Message):
    size_bytes: int
    folder: str  # Where it waits, within the job's work folder,
    upload: Upload | None = None  # unless it waits as an open upload.


class OldFile(Message):
    version: str  # An object store's,
    modified_ns: int  # and what tells it from its successor elsewhere.


class Receipt(Message):
    """It lies in a job's work folder, and tells a JobTracker that restarts of its own commit."""

    replaced: list[ReplacedPartition] = []


class CommitPlan(Receipt):
    """Files are named by their places within the output. The marker is among them."""

    version: int = FORMAT_VERSION
    is_transient: bool  # Its job ends with its process, so whoever finishes it also clears up.
    new: dict[str, NewFile]
    old: dict[str, OldFile]  # Those that no new file replaces are deleted.

    @classmethod
    def read(cls, data: bytes, path: str) -> Self:
        try:
            fields = unpack(data)
            if isinstance(fields, dict) and fields.get("version") != FORMAT_VERSION:
                raise StorageError(
                    f"{path} is the plan of an unfinished commit by a later version of howdah. "
                    "Run the job with that version."
                )
            plan = cls.check(fields)
            names = [*plan.new, *plan.old, *(file.folder for file in plan.new.values())]
            if SUCCESS_MARKER in plan.new and all(map(_stays_inside, names)):
                return plan
        except UsageError:
            pass
        raise StorageError(
            f"{path}, the plan of an unfinished commit, is damaged, so the output may be a mixture "
            "of old and new files. Move the output away, and run the job again."
        )

    def deletions(self) -> tuple[list[str], list[str]]:
        """The old files that lie in a new one's way, as `a` does for `a/b`; and the others."""
        folders = set(folders_above(self.new))
        first: list[str] = []
        last: list[str] = []
        for place in self.old.keys() - self.new.keys():
            in_the_way = place in folders or any(f in self.new for f in folders_above([place]))
            (first if in_the_way else last).append(place)
        return first, last


def folders_above(places: Iterable[str]) -> Iterator[str]:
    for place in places:
        while place := place.rpartition("/")[0]:  # An object's place may start with a slash.
            yield place


def _stays_inside(place: str) -> bool:
    return bool(place.strip("/")) and not {".", ".."}.intersection(place.split("/"))
