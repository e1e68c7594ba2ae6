"""One attempt's share of a job's output: its main part, and its parts of the named outputs.

Everything goes under the attempt's own folder, and nothing here publishes.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from copy import copy
from pathlib import Path

from howdah_common.errors import StorageError, UsageError
from howdah_common.filesystem import FileSystem
from howdah_engine.formats.base import Column, OutputFormat
from howdah_engine.formats.parquet import Parquet
from howdah_engine.formats.partitioned import PartitionedParts
from howdah_engine.formats.parts import Part, Parts
from howdah_engine.formats.tables import TableFormat
from howdah_engine.protocol import Assignment, Kind


class AttemptOutput:
    """`files`, `claims` and `claims_advice` are complete after `close`.

    Partitioned records wait in `scratch_folder`, and `tick` is called as `close` writes them.
    """

    def __init__(
        self,
        fs: FileSystem,
        assignment: Assignment,
        output_format: OutputFormat,
        outputs: Mapping[str, OutputFormat],
        scratch_folder: Path | None = None,
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        self.claims: dict[str, str] = {}
        self.claims_advice = ""
        self._fs, self._folder = fs, assignment.attempt_output
        self._scratch_folder, self._tick = scratch_folder, tick
        if isinstance(output_format, Parquet) and not assignment.reducers:
            output_format = copy(output_format)
            output_format.first_schema = assignment.shared
        self._main_format, self._named_formats = output_format, outputs
        self._is_last_stage = assignment.kind == Kind.REDUCE or not assignment.reducers
        # A map and a reduce of one number may both write to a named output.
        self._part_name = f"part-{'' if self._is_last_stage else 'm-'}{assignment.index:05}"
        self._open: dict[str | None, Parts] = {}
        self._shared_version: str | None = None

    @property
    def files(self) -> dict[str, int]:
        """Each part's size in bytes, by its path."""
        return {path: size for parts in self._open.values() for path, size in parts.files.items()}

    @property
    def bytes_written(self) -> int:
        return sum(self.files.values())

    @property
    def counters(self) -> Counter[str]:
        return sum((Counter(parts.counters) for parts in self._open.values()), Counter[str]())

    def share_folder(self) -> None:
        """Make the attempt's folder now, for a command to put files of its own in."""
        self._fs.make_folders(self._folder)
        self._shared_version = self._fs.status(self._folder).version

    def shared_files(self) -> dict[str, int]:
        """The size of each file in a folder that was shared, by its path."""
        if self._shared_version is None:
            return {}
        folder = self._fs.find(self._folder)
        if not folder or folder.version != self._shared_version:
            raise StorageError(f"{self._folder} was deleted or moved while the task wrote to it.")
        files = self._fs.list_files(self._folder)
        return {f"{self._folder}/{file.place}": file.size_bytes for file in files}

    def write(self, keys: Column, values: Column) -> None:
        if len(keys):
            self._parts(None).write(keys, values)

    def write_named(self, name: str, keys: Column, values: Column) -> None:
        if name not in self._named_formats:
            raise UsageError(
                f"The job has no output {name!r}. Declare it: Job(outputs={{{name!r}: Text()}})."
            )
        if len(keys):
            self._parts(name).write(keys, values)

    def close(self) -> None:
        if self._is_last_stage and self._main_format.writes_empty_parts:
            self._parts(None)
        advice: dict[str, None] = {}
        for name, parts in self._open.items():
            where = "" if name is None else f" in the output {name!r}"
            for subject, claim in parts.close().items():
                self.claims[subject + where] = claim
                advice[self._format(name).claims_advice] = None
        self.claims_advice = " ".join(advice)

    def abort(self) -> None:
        """Stop writing. Whoever made the attempt removes its folder."""
        for parts in self._open.values():
            parts.abort()

    def _format(self, name: str | None) -> OutputFormat:
        return self._main_format if name is None else self._named_formats[name]

    def _parts(self, name: str | None) -> Parts:
        if name not in self._open:
            format = self._format(name)
            folder = self._folder if name is None else f"{self._folder}/_{name}"
            if isinstance(format, TableFormat) and format.partition_by:
                self._open[name] = PartitionedParts(
                    self._fs, folder, self._part_name, format, self._scratch_folder, self._tick
                )
            else:
                stem = f"{folder}/{self._part_name}"
                self._open[name] = Part(self._fs, stem, format, format.writer)
        return self._open[name]
