"""Answers a walk's many questions about an object store from a few paged listings."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from itertools import islice, pairwise

from howdah_common.errors import StorageError
from howdah_common.fs.filesystem import FileStatus, FileSystem
from howdah_common.fs.urls import parent
from howdah_common.stores.objects import ObjectStore, StoredObject, entries, folder_status
from howdah_common.stores.resolver import Resolver
from howdah_common.threads import in_thread

PAGE_OBJECTS = 1000
# After questions about so many of a folder's entries, and again at each doubling, listing all
# below it is tried. So a glob costs neither a request for each folder, nor a huge table's listing.
QUESTIONS_BEFORE_LISTING = 8


class Snapshot(Resolver):
    """A view of `fs` for one look at it: no folder of an object store is listed twice."""

    def __init__(self, fs: FileSystem) -> None:
        super().__init__(fs)
        self._folders: dict[str, dict[str, list[FileStatus]]] = {}  # Their entries, by path.
        self._whole: set[str] = set()  # All that lies below these is known.
        self._large: set[str] = set()  # These have more entries than fit a page.
        self._asked: defaultdict[str, set[str]] = defaultdict(set)  # About these, by their folder.

    def of(self, path: str) -> FileSystem:
        return self.own.of(path)

    def list_below(self, folder: str) -> None:
        """All that lies below `folder` is about to be walked."""
        store = self.of(folder)
        if isinstance(store, ObjectStore) and not self._is_known(folder):
            self._keep_all(folder, store.objects(folder))

    def list_around(self, status: FileStatus) -> None:
        """A path is about to be walked, and each folder above it to be looked into."""
        store, path = self.of(status.path), status.path
        if isinstance(store, ObjectStore) and not self._folders:
            looks: list[Callable[[], object]] = (
                [partial(self.list_below, path)] if status.is_folder else []
            )
            while path != parent(path):
                path = parent(path)
                looks.append(partial(self._list_if_small, store, path))
            wait([in_thread(look) for look in looks])  # A failure shows when it is asked again.

    def children(self, folder: str) -> list[FileStatus]:
        store = self.of(folder)
        if not isinstance(store, ObjectStore):
            return store.children(folder)
        if folder not in self._folders and not self._is_known(folder):
            self._keep(folder, store.children(folder))
        return [status for same in self._folders.get(folder, {}).values() for status in same]

    def find(self, path: str) -> FileStatus | None:
        store, folder = self.of(path), parent(path)
        if not isinstance(store, ObjectStore):
            return store.find(path)
        if path != folder and (folder in self._folders or self._is_known(folder, path)):
            return next(iter(self._folders.get(folder, {}).get(path, ())), None)
        return folder_status(path) if self._folders.get(path) else store.find(path)

    def find_all(self, paths: Sequence[str]) -> Iterator[FileStatus | None]:
        """A folder's first page mostly answers for all of its names at once."""
        folders = set(map(parent, paths))
        if len(folders) == 1 and isinstance(store := self.of(paths[0]), ObjectStore):
            folder = folders.pop()
            is_listed = folder in self._folders or self._is_known(folder)
            if is_listed or self._list_if_small(store, folder):
                yield from map(self.find, paths)
                return
        yield from self.own.find_all(paths)

    def _list_if_small(self, store: ObjectStore, folder: str) -> bool:
        if folder not in self._folders and folder not in self._large:
            page = list(store.objects(folder, deep=False, limit=PAGE_OBJECTS))
            if len(page) < PAGE_OBJECTS:
                self._keep(folder, entries(page))
            else:
                self._large.add(folder)
        return folder in self._folders

    def _is_known(self, folder: str, *entry: str) -> bool:
        """Whether all below `folder` is listed. Asking about many neighbours makes it so."""
        above = [folder]
        while parent(above[-1]) != above[-1]:
            above.append(parent(above[-1]))
        if not self._whole.isdisjoint(above):
            return True
        for inner, outer in pairwise([*entry, *above]):
            asked = self._asked[outer]
            if inner not in asked:
                asked.add(inner)
                is_due = len(asked) >= QUESTIONS_BEFORE_LISTING and len(asked).bit_count() == 1
                if is_due and self._list_within(outer, pages=len(asked)):
                    return True
        return False

    def _list_within(self, folder: str, pages: int) -> bool:
        """Give up after as many requests as the single questions have taken so far."""
        store, most = self.of(folder), pages * PAGE_OBJECTS
        assert isinstance(store, ObjectStore)
        with suppress(StorageError):  # Rights may cover only the inner folders.
            if len(found := list(islice(store.objects(folder), most))) < most:
                self._keep_all(folder, found)
        return folder in self._whole

    def _keep_all(self, top: str, objects: Iterable[StoredObject]) -> None:
        inside: defaultdict[str, list[StoredObject]] = defaultdict(list, {top: []})
        for stored in objects:
            path = stored.marked_folder or stored.path
            while len(path) > len(top):
                folder = path.rpartition("/")[0]  # A key may hold `//`, which `parent` would drop.
                is_new = folder not in inside
                inside[folder].append(stored)
                if not is_new:
                    break
                path, stored = folder, StoredObject(f"{folder}/", 0, "", 0)
        for folder, found in inside.items():
            self._keep(folder, entries(found))
        self._whole.add(top)

    def _keep(self, folder: str, children: list[FileStatus]) -> None:
        """An object and a folder may have one name."""
        by_path = self._folders[folder] = {}
        for child in children:
            if child.path != folder:
                by_path.setdefault(child.path, []).append(child)
