"""From a job's input paths to its files, each of which is read once, whatever names it has.

Names that go through no link are taken first. So with `latest -> day1` beside `day1`, the files
are those of `day1`, and the link adds nothing. This module loads neither Arrow nor NumPy.
"""

import posixpath
from collections import Counter, defaultdict, deque
from collections.abc import Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from operator import attrgetter
from typing import NoReturn

from howdah_common.errors import PathNotFound, UsageError
from howdah_common.fs.filesystem import SUCCESS_MARKER, FileStatus, FileSystem, is_within
from howdah_common.fs.globs import glob, is_hidden
from howdah_common.fs.urls import common_folder, parent
from howdah_common.stores.snapshot import Snapshot
from howdah_engine.formats.base import FolderColumn
from howdah_engine.plan import table_logs

_TOPS = ("/", "file:///")  # Any other folder whose path ends in a slash has an empty name.
_HIDDEN_ADVICE = "Names that start with _ or . are read only if the path spells that start out"


@dataclass
class Listing:
    """What one input path stands for."""

    path: str
    matches: list[FileStatus] = field(default_factory=list)
    files: list[FileStatus] = field(default_factory=list)  # In path order.
    # `splits.survey` fills this with what each file's `column=value` folders add to its rows.
    folder_columns: dict[str, tuple[FolderColumn, ...]] = field(default_factory=dict)
    logged: dict[str, object] = field(default_factory=dict)  # And this, from a table's log.
    warnings: list[str] = field(default_factory=list)
    first_hidden: str = ""  # This is the first path that was passed over for its name.
    first_repeat: str = ""  # This is the first path whose files are read under another name.

    def finish(self) -> None:
        self.files.sort(key=lambda file: file.path.split("/"))
        if self.first_hidden and not self.files:
            self.warnings.append(
                f"Everything in the input {self.path} was passed over, such as "
                f"{self.first_hidden}. {_HIDDEN_ADVICE}."
            )
        if self.first_repeat:
            self.warnings.append(
                f"{self.first_repeat} is not read again: the job has it already, and reads each "
                "file once."
            )


def match_input(fs: FileSystem, path: str) -> list[FileStatus]:
    """The files and folders that one input names: the path itself, or else its matches."""
    return _Globber(Snapshot(fs)).match(path)


def list_inputs(
    fs: FileSystem,
    paths: Sequence[str],
    readers: Sequence[Hashable] = (),
    logged: Container[int] = (),
) -> list[Listing]:
    """List a job's inputs. The path "" stands for an input that has no files, such as a query.

    Inputs with equal `readers` have one format and one mapper, and only these can repeat each
    other's files. A path that is given twice is meant twice. The inputs whose positions are in
    `logged` are tables with logs, and get all their files, hidden ones too.
    """
    listings = [Listing(path) for path in paths]
    snapshot = Snapshot(fs)
    walks: defaultdict[Hashable, _Walk] = defaultdict(lambda: _Walk(snapshot))
    times_given: Counter[Hashable] = Counter()
    for index, listing in enumerate(listings):
        reader = readers[index] if readers else None
        if listing.path:
            times_given[reader, listing.path] += 1
            walk = walks[reader, times_given[reader, listing.path]]
            (walk.add_tables if index in logged else walk.add)(listing)
    for walk in walks.values():
        walk.follow_links()
    for listing in listings:
        listing.finish()
    return listings


def refuse_output_over_inputs(fs: FileSystem, inputs: Iterable[FileStatus], output: str) -> None:
    """Raise if publishing `output` would replace any of `inputs`."""
    real_output = fs.real_path(output)
    for status in inputs:
        if is_within(fs.real_path(status.path), real_output):
            raise UsageError(
                f"The output {output} is, or holds, the input {status.path}. Choose another output."
            )


def _children(fs: FileSystem, folder: str, links: set[str]) -> list[FileStatus]:
    """List a folder. A broken link is listed too, with an empty version."""
    children = fs.children(folder)
    broken = sorted(links.difference(child.name for child in children)) if links else []
    return children + [FileStatus(posixpath.join(folder, name), False, 0, "") for name in broken]


def _refuse_namesakes(children: list[FileStatus]) -> None:
    for first, second in pairwise(children):
        if first.path == second.path and not is_hidden(first.name):
            raise UsageError(
                f"{first.path} is both an object and a folder of objects. Rename or remove one."
            )


def _refuse_link(fs: FileSystem, link: str) -> NoReturn:
    raise PathNotFound(
        f"The input {link} is a link to {fs.real_path(link)}, which does not exist. Restore that, "
        "or remove the link."
    )


class _Globber:
    """Matches a pattern, and remembers the folders that it saw. A broken link is an error."""

    def __init__(self, fs: FileSystem) -> None:
        self._fs = fs
        # Both are keyed by the path of a folder that was searched.
        self.inner_folders: dict[str, list[FileStatus]] = {}
        self.links: dict[str, set[str]] = {}

    def match(self, path: str) -> list[FileStatus]:
        if matches := glob(self, path, is_hidden):
            for match in matches:
                if not match.version:
                    _refuse_link(self._fs, match.path)
            return matches
        if set(path) & set("*?[{"):
            advice = _HIDDEN_ADVICE if glob(self._fs, path) else "Check the pattern"
            raise PathNotFound(f"The input pattern {path!r} matches no files. {advice}.")
        raise PathNotFound(f"The input {path} does not exist. Check the path.")

    def find(self, path: str) -> FileStatus | None:
        fs = self._fs
        if found := fs.find(path):
            return found
        while fs.real_path(path) != path:  # Some part of it is a link.
            folder, name = parent(path), posixpath.basename(path)
            if fs.find(folder):
                if fs.real_path(path) != posixpath.join(fs.real_path(folder), name):
                    _refuse_link(fs, path)
                break
            path = folder
        return None

    def children(self, folder: str) -> list[FileStatus]:
        self.links[folder] = self._fs.links(folder)
        children = _children(self._fs, folder, self.links[folder])
        self.inner_folders[folder] = [child for child in children if child.is_folder]
        return children


class _Walk:
    """Fills some listings so that no file is in two of them. Links are followed last."""

    def __init__(self, fs: Snapshot) -> None:
        self._fs, self._globber = fs, _Globber(fs)
        self._real_folder = cache(fs.real_path)
        self._taken: set[str] = set()  # These are real paths, but for links to files elsewhere.
        self._checked: set[str] = set()  # These folders are not, nor lie in, a table with a log.
        self._linked: deque[tuple[Listing, FileStatus]] = deque()
        self._file_links: list[tuple[Listing, FileStatus]] = []

    def add(self, listing: Listing) -> None:
        listing.matches = self._globber.match(listing.path)
        if len(listing.matches) == 1:
            self._fs.list_around(listing.matches[0])
        for match in listing.matches:
            base = common_folder(parent(listing.path), match.path)
            links = self._globber.links.get(parent(match.path))
            is_plain = links is not None and match.name not in links  # This spares system calls.
            real = self._own_path(match) if is_plain else self._fs.real_path(match.path)
            below = match.path[len(base) :].strip("/")
            if not below or real == posixpath.join(self._real_folder(base), below):
                self._refuse_tables_above(real)
                self._take(listing, match, real)
            else:
                self._linked.append((listing, match))

    def add_tables(self, listing: Listing) -> None:
        listing.matches = self._globber.match(listing.path)
        for table in filter(attrgetter("is_folder"), listing.matches):
            if (real := self._real_folder(table.path)) in self._taken:
                raise UsageError(
                    f"The input has the table {real} twice, under two names. Give only one of them."
                )
            self._taken.add(real)
            listing.files += self._fs.walk(table.path)

    def follow_links(self) -> None:
        while self._linked:
            listing, status = self._linked.popleft()
            real, own = self._fs.real_path(status.path), self._own_path(status)
            is_loop = own != real and is_within(own, real)
            if is_loop and status.path != listing.path:
                listing.first_repeat = listing.first_repeat or status.path
                continue
            self._refuse_tables_above(real)
            if status.is_folder or own == real:
                self._take(listing, status, real)
            else:
                self._file_links.append((listing, status))
        # Stores such as git-annex link different files with equal bytes to one place outside.
        plain = self._taken.copy()
        for listing, status in self._file_links:
            real = self._fs.real_path(status.path)
            self._take(listing, status, real if real in plain else self._own_path(status))

    def _own_path(self, status: FileStatus) -> str:
        """The real path of a name itself: if it is a link, that link is not followed."""
        return posixpath.join(self._real_folder(parent(status.path)), status.name)

    def _take(self, listing: Listing, status: FileStatus, real: str) -> None:
        if real in self._taken:
            listing.first_repeat = listing.first_repeat or status.path
            return
        self._taken.add(real)
        if not status.is_folder:
            table_logs.refuse_hive_transactions(real)
            listing.files.append(status)
            return
        self._fs.list_below(status.path)
        links = self._fs.links(status.path)
        children = _children(self._fs, status.path, links)
        table_logs.refuse_table(self._fs, status.path, children)
        _refuse_namesakes(children)
        for child in children:
            name = child.name
            if is_hidden(name):
                if name not in (SUCCESS_MARKER, f".{SUCCESS_MARKER}.crc"):
                    listing.first_hidden = listing.first_hidden or child.path
            elif name in links:
                if not child.version:
                    _refuse_link(self._fs, child.path)
                self._linked.append((listing, child))
            else:
                self._take(listing, child, real + name if real in _TOPS else f"{real}/{name}")
        table_logs.refuse_changed(self._fs, status.path, children)

    def _refuse_tables_above(self, real: str) -> None:
        below, folder = real, parent(real)
        while folder not in self._checked and below != folder:
            if posixpath.basename(below) not in table_logs.LOGS:  # The log itself may be read.
                table_logs.refuse_table(self._fs, folder, self._globber.inner_folders.get(folder))
                self._checked.add(folder)
            below, folder = folder, parent(folder)
