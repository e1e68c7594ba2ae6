"""What the engine is handed by whoever runs an attempt: a tracker's child, or `--local`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from howdah_common.conf.properties import Conf
from howdah_common.fs.filesystem import FileSystem
from howdah_common.kept.cache import WorkCache
from howdah_engine.formats.base import Batch, Column
from howdah_engine.protocol.map_output import Segment
from howdah_engine.protocol.messages import Progress


class Trial(Protocol):
    """Gives a map a sample in place of its split, and sees what each attempt makes of it."""

    def batches(self, context: Any) -> Iterator[Batch]: ...

    def shuffled(self, pairs: Any) -> None: ...

    def wrote(self, keys: Column, values: Column) -> None: ...


@dataclass(frozen=True)
class Host:
    """The attempt runs with its working folder, which holds the side files, as the current one."""

    fs: FileSystem
    node: str
    package_folder: Path  # The job's package, unpacked. Shared, so read-only.
    scratch_folder: Path  # Private and empty, for spills. Removed after the attempt.
    map_output: Path  # Where a map with reducers leaves its output.
    # Called from any thread, a few times a second.
    report: Callable[[Progress], None]
    # Blocks until this reduce's part of every map is on a local disk and checked, and returns the
    # parts that are not empty, in map order. It tells its argument how many maps it has, also
    # while it waits for more: waiting for a map is no hang.
    fetch: Callable[[Callable[[int], None]], list[Segment]]
    node_conf: Conf = field(default_factory=dict)  # Defaults for the job's own.
    cache: WorkCache | None = None  # With none, no work is kept or reused.
    held_folder: Path = Path()  # For notes of finished tasks. It lasts as long as the job.
    gpus: Sequence[str] = ()  # The devices that this attempt has to itself.
    note_load: Callable[[float], None] = lambda _: (
        None
    )  # It hears the CPU seconds of the job's load.
    trial: Trial | None = None
