"""One attempt's share of a job's output: its main part, and its parts of the named outputs.

Everything goes under the attempt's own folder. The JobTracker's commit publishes it.
"""

import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from howdah_common.errors import StorageError, UsageError
from howdah_common.fs.filesystem import FileSystem
from howdah_engine.formats.base import Column, Piece, ReadStats
from howdah_engine.formats.compression import open_input
from howdah_engine.formats.tables.format import Layout, TableFormat
from howdah_engine.formats.tables.partitioned import PartitionedParts
from howdah_engine.formats.writing.format import OutputFormat
from howdah_engine.formats.writing.parts import Part
from howdah_engine.protocol.errors import on_local_disk
from howdah_engine.protocol.messages import Assignment, Columns, Kind

MAIN = ""  # The name of the main output, among the named ones.
_COPY_BYTES = 1 << 20


class AttemptOutput:
    """`files` and `columns` are complete after `close`.

    Partitioned records wait in `scratch_folder`, and `tick` is called as `close` writes them.
    `input_type` gives the Arrow type of the input's rows, which a table's columns keep.
    """

    def __init__(
        self,
        fs: FileSystem,
        assignment: Assignment,
        output_format: OutputFormat,
        outputs: Mapping[str, OutputFormat],
        scratch_folder: Path | None = None,
        tick: Callable[[], None] = lambda: None,
        input_type: Callable[[], Any] | None = None,
    ) -> None:
        self.columns: dict[str, Columns] = {}
        # This makes at most one file, which the attempt never looks at again.
        self.create_final: Callable[[str], BinaryIO] = fs.create
        self._input_type = input_type
        self._fs, self._folder = fs, assignment.attempt_output
        self._scratch_folder, self._tick = scratch_folder or Path(tempfile.gettempdir()), tick
        self._main_format, self._named_formats = output_format, outputs
        self._other_tasks_columns = assignment.merge.columns if assignment.merge else {}
        self._is_last_stage = assignment.kind == Kind.REDUCE or not assignment.reducers
        # A map and a reduce of one number may both write to a named output.
        self._part_name = f"part-{'' if self._is_last_stage else 'm-'}{assignment.index:05}"
        self._open: dict[str, Part | PartitionedParts] = {}
        self._layouts: dict[str, Layout] = {}
        self._rewritten: dict[str, int] = {}
        self._shared_version: str | None = None

    @property
    def files(self) -> dict[str, int]:
        """Each part's size in bytes, by its path."""
        copies = [dict(parts.files) for parts in list(self._open.values())]  # A thread may ask.
        files = {path: size for copy in copies for path, size in copy.items()}
        return files | self._rewritten

    @property
    def takes_rows(self) -> bool:
        """Whether `write` takes a struct array of rows, under null keys, and keeps its types."""
        table = self._table(MAIN)
        return table is not None and table.takes_rows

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
        """After `share_folder`, the size of each file in the attempt's folder, by its path."""
        if self._shared_version is None:
            return {}
        folder = self._fs.find(self._folder)
        if not folder or folder.version != self._shared_version:
            raise StorageError(f"{self._folder} was deleted or moved while the task wrote to it.")
        files = self._fs.list_files(self._folder)
        return {f"{self._folder}/{file.place}": file.size_bytes for file in files}

    def write(self, keys: Column, values: Column) -> None:
        if len(keys):
            self._parts(MAIN).write(keys, values)

    def write_named(self, name: str, keys: Column, values: Column) -> None:
        if name not in self._named_formats:
            raise UsageError(
                f"The job has no output {name!r}. Declare it: Job(outputs={{{name!r}: Text()}})."
            )
        if len(keys):
            self._parts(name).write(keys, values)

    def close(self) -> None:
        if self._is_last_stage and self._main_format.writes_empty_parts:
            self._parts(MAIN)
        for name, parts in self._open.items():
            parts.close()
            if (layout := self._layouts.get(name)) and (own := layout.columns()):
                self._merge_columns(name, own, {path: path for path in parts.files})

    def rewrite_parts(self, name: str, own: Columns, folder: str, files: Iterable[str]) -> None:
        """Rewrite an earlier attempt's parts of one output, if they lack the job's columns."""
        table = self._table(name)
        assert table
        self._layouts[name] = table.layout(self._scratch_folder, None)
        is_part = re.compile(
            (f"_{name}/" if name else "(?!_)")
            + "[^/]+/" * len(table.partition_by)
            + rf"{self._part_name}(-empty[-\d]*)?{re.escape(table.suffix)}"
        ).fullmatch
        self._merge_columns(
            name, own, {f"{folder}/{f}": f"{self._folder}/{f}" for f in files if is_part(f)}
        )

    def abort(self) -> None:
        """Stop writing. Whoever made the attempt removes its folder."""
        for parts in self._open.values():
            parts.abort()

    def _merge_columns(self, name: str, own: Columns, targets: dict[str, str]) -> None:
        """Merge an output's columns with other tasks', and rewrite its parts if they then differ.

        Say this task wrote `(id: int)` and another `(id: float, note: str)`. The table's columns
        are the latter, so each part in `targets` is copied to its target with those columns.
        """
        layout, others = self._layouts[name], self._other_tasks_columns.get(name, [])
        layout.merge([*others, own])
        merged = layout.columns()
        assert merged
        self.columns[name] = merged.model_copy(update={"is_merged": bool(others)})
        if layout.is_outgrown or merged.written != own.written:
            for source, target in targets.items():
                self._rewrite(source, target, layout, own)

    def _rewrite(self, source: str, target: str, layout: Layout, before: Columns) -> None:
        """Write a part's rows with the columns of `layout`. The target may be the source."""
        fs, format, stored = self._fs, layout.format, self._fs.status(source)
        with on_local_disk(self._scratch_folder):
            copy = tempfile.TemporaryFile(dir=self._scratch_folder)  # noqa: SIM115
        with copy:
            whole = Piece(source, stored.version, 0, stored.size_bytes)
            with open_input(fs, whole, ReadStats()) as (file, _):
                while data := file.read(_COPY_BYTES):
                    with on_local_disk(self._scratch_folder):
                        copy.write(data)
                        copy.flush()
                    self._tick()
            copy.seek(0)
            if source == target:
                fs.delete(source)
            part = Part(fs.create, target.removesuffix(format.suffix), format, layout.writer)
            try:
                for keys, values in layout.read_back(copy, before):
                    part.write(keys, values)
                    self._tick()
                part.close()
            except BaseException:
                part.abort()
                raise
        self._rewritten |= part.files

    def _format(self, name: str) -> OutputFormat:
        return self._named_formats[name] if name else self._main_format

    def _table(self, name: str) -> TableFormat | None:
        """The output's format, if it is a table whose writer no subclass has replaced."""
        format = self._format(name)
        if not isinstance(format, TableFormat):
            return None
        return format if format.partition_by or type(format).writer is TableFormat.writer else None

    def _parts(self, name: str) -> Part | PartitionedParts:
        if name not in self._open:
            format, layout = self._format(name), None
            folder = f"{self._folder}/_{name}" if name else self._folder
            if table := self._table(name):
                layout = self._layouts[name] = table.layout(self._scratch_folder, self._input_type)
            if layout and layout.format.partition_by:
                self._open[name] = PartitionedParts(
                    self._fs, folder, self._part_name, layout, self._scratch_folder, self._tick
                )
            else:
                stem = f"{folder}/{self._part_name}"
                # A table's part may be read back, and a command may take a part's name.
                is_final = name == MAIN and not layout and self._shared_version is None
                create = self.create_final if is_final else self._fs.create
                self._open[name] = Part(create, stem, format, (layout or format).writer)
        return self._open[name]
