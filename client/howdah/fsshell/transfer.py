"""Copies trees of files: first plans every file, then moves them in parallel and in batches.

Each file appears whole or not at all, and an existing one stays until its replacement is whole.
"""

import os
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

from howdah.fsshell.local import LocalFiles
from howdah.fsshell.progress import progress_bar
from howdah.fsshell.remote import RemoteFiles
from howdah.fsshell.shell import Item, Place, Shell
from howdah.fsshell.targets import refuse_overlap
from howdah_blockstore.client.bulk import Upload
from howdah_blockstore.client_protocol import Entry
from howdah_common.errors import (
    HowdahError,
    IsAFolder,
    NotAFolder,
    PathExists,
    Unavailable,
    UsageError,
)
from howdah_common.fs.copying import Errors, Progress, copy_all, noting_failure, pump
from howdah_common.fs.globs import is_hidden
from howdah_common.fs.urls import parent

Copy = tuple[Item, Place]


class Transfer:
    """All of its targets are on one volume."""

    def __init__(self, shell: Shell, overwrite: bool) -> None:
        self.left_out: list[Copy] = []  # Links that add nothing to the copy.
        self._shell = shell
        self._overwrite = overwrite
        self._folders: list[Copy] = []
        self._files: dict[str, Copy] = {}  # By the target's path.
        self._planned_folders: set[str] = set()  # The sources' versions.
        self._links: deque[Callable[[], None]] = deque()  # Each plans a link to a folder, last.

    def add(self, source: Item, target: Place) -> None:
        with self._shell.about(source.shown):
            refuse_overlap(source, target)
            if source.is_stream or target.is_stream:
                if source.entry.is_folder:
                    raise IsAFolder
                self._plan(source, target, None if target.is_stream else target.find(), ())
            else:
                if isinstance(target.volume, LocalFiles) and self._overwrite:
                    # A link that the user names is followed, as cp does. Those below it are not.
                    target = Place(target.volume, os.path.realpath(target.path), target.shown)
                self._plan(source, target, target.find(), ())

    def run(self) -> list[Copy]:
        """Return the copies that were made, each folder after all that it holds."""
        while self._links:
            self._links.popleft()()
        if self._folders:
            self._make_folders()
        copies = list(self._files.values())
        total_bytes = sum(source.entry.size_bytes for source, _ in copies)
        label = copies[0][0].name if len(copies) == 1 else f"{len(copies):,} files"
        with progress_bar(self._shell, label, total_bytes or None) as advance:
            failures = self._copy(copies, advance)
        made = []
        for source, target in copies:
            if error := failures.get(target.path):
                blames_target = source.path not in str(error) or isinstance(error, PathExists)
                at_fault = target if blames_target else source
                self._shell.fail(at_fault.shown, error)
            else:
                made.append((source, target))
        return made + self._folders[::-1]

    def _plan(
        self, source: Item, target: Place, present: Entry | None, ancestors: tuple[str, ...]
    ) -> None:
        """`ancestors` are the versions of the folders that lead to `source`."""
        if obstacle := self._obstacle(source, target, present, is_top=not ancestors):
            self._shell.fail(target.shown, obstacle)
        elif not source.entry.is_folder:
            if ancestors and source.is_stream:
                raise UsageError("Is a pipe or a device")
            self._files[target.path] = source, target
        elif source.entry.version in ancestors:
            raise UsageError("Is a link to a directory that holds it")
        elif source.is_link and not isinstance(target.volume, LocalFiles):
            self._links.append(partial(self._plan_link, source, target, present, ancestors))
        else:
            self._plan_folder(source, target, present, ancestors)

    def _plan_link(
        self, source: Item, target: Place, present: Entry | None, ancestors: tuple[str, ...]
    ) -> None:
        """The store has no links, so a job would count a second copy of a folder as more data."""
        if source.entry.version in self._planned_folders:
            self._shell.warn(f"`{source.shown}' is left out: it links to a folder that is copied")
            self.left_out.append((source, target))
        else:
            with self._shell.about(source.shown):
                self._plan_folder(source, target, present, ancestors)

    def _plan_folder(
        self, source: Item, target: Place, present: Entry | None, ancestors: tuple[str, ...]
    ) -> None:
        children = list(source.children())
        # Jobs would read a hidden folder only through its link.
        if not any(map(is_hidden, source.path.split("/")[-1 - len(ancestors) :])):
            self._planned_folders.add(source.entry.version)
        self._folders.append((source, target))
        held = {e.name: e for e in target.volume.children(target.path)} if present else {}
        lineage = (*ancestors, source.entry.version)
        for child in children:
            with self._shell.about(child.shown):
                self._plan(child, target.child(child.name), held.get(child.name), lineage)

    def _obstacle(
        self, source: Item, target: Place, present: Entry | None, is_top: bool
    ) -> HowdahError | None:
        if target.path in self._files:
            return PathExists()
        if not present:
            return None
        if not is_top and target.holding(present).is_link:
            return UsageError("Is a link, which may lead out of the target. Remove it first")
        if source.entry.is_folder:
            return None if present.is_folder else NotAFolder()
        if present.is_folder:
            return IsAFolder()
        return None if self._overwrite else PathExists()

    def _make_folders(self) -> None:
        volume = self._folders[0][1].volume
        paths = [target.path for _, target in self._folders]
        if isinstance(volume, RemoteFiles):  # Only an empty folder needs a marker.
            filled = set(map(parent, [*paths, *self._files]))
            paths = [path for path in paths if path not in filled]
        try:
            volume.make_folders(*paths)
        except Unavailable:
            raise
        except HowdahError:  # One bad name spoils a batch, so find out which it is.
            planned, self._folders = self._folders, []
            for source, target in planned:
                with self._shell.about(target.shown):
                    volume.make_folders(target.path)
                    self._folders.append((source, target))

    def _copy(self, copies: list[Copy], advance: Progress) -> Errors:
        """Return the errors by the target's path."""
        failures: Errors = {}
        puts: list[Upload] = []
        gets: dict[str, Path] = {}
        within_store, others = [], []
        for source, target in copies:
            if source.is_stream or target.is_stream:
                # A pipe may block for ever, and only this thread hears Ctrl-C.
                failures |= self._stream((source, target), advance)
            elif RemoteFiles in (type(source.volume), type(target.volume)):
                others.append((source, target))
            elif source.volume is target.volume is not self._shell.local:
                within_store.append((source.path, target.path))
            elif source.volume is target.volume:
                others.append((source, target))
            elif isinstance(source.volume, LocalFiles):
                puts.append((Path(source.path), target.path))
            elif source.path in gets:
                others.append((source, target))
            else:
                gets[source.path] = Path(target.path)
        failures |= copy_all(self._stream, others, advance)
        shell, overwrite = self._shell, self._overwrite
        if puts:
            failures |= shell.store.put_files(puts, overwrite=overwrite, progress=advance)
        if within_store:
            failures |= shell.store.copy_files(within_store, overwrite=overwrite, progress=advance)
        if gets:
            by_source = shell.store.get_files(gets.items(), progress=advance)
            failures |= {str(gets[path]): error for path, error in by_source.items()}
        return failures

    def _stream(self, copy: Copy, advance: Progress) -> Errors:
        source, target = copy
        failures: Errors = {}
        volume = target.volume
        with noting_failure(failures, target.path):
            if (
                isinstance(volume, RemoteFiles)
                and source.volume is volume
                and volume.can_copy(source.entry)
            ):
                volume.store.copy(source.path, target.path)
                advance(source.entry.size_bytes)
            else:
                with (
                    source.open() as reader,
                    volume.create(target.path, overwrite=self._overwrite) as writer,
                ):
                    pump(reader, writer.write, advance)
        return failures
