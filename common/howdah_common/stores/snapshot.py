"""Answers a walk's many questions about an object store from a few paged listings."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import wait
from functools import partial
from itertools import islice

from howdah_common.fs.filesystem import FileStatus, FileSystem
from howdah_common.fs.urls import parent
from howdah_common.stores.objects import ObjectStore, StoredObject, entries, folder_status
from howdah_common.stores.resolver import Resolver
from howdah_common.threads import in_thread

PAGE_OBJECTS = 1000
# After so many questions about a folder's inner folders, all below it is listed at once.
QUESTIONS_BEFORE_LISTING = 8


class Snapshot(Resolver):
    """A view of `fs` for one look at it: no folder of an object store is listed twice."""

    def __init__(self, fs: FileSystem) -> None:
        super().__init__(fs)
        self._folders: dict[str, dict[str, list[FileStatus]]] = {}  # Their entries, by path.
        self._whole: set[str] = set()  # All that lies below these is known.
        self._large: set[str] = set()  # These have more entries than fit a page.
        self._questions: Counter[str] = Counter()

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
        if path != folder and (folder in self._folders or self._is_known(folder)):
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

    def _is_known(self, folder: str) -> bool:
        """Whether all below `folder` is listed. Asking about many neighbours makes it so."""
        above = [folder]
        while parent(above[-1]) != above[-1]:
            above.append(parent(above[-1]))
        if not self._whole.isdisjoint(above):
            return True
        listed = [path for path in above[1:] if path in self._folders]
        self._questions.update(listed)
        for path in listed:
            if self._questions[path] == QUESTIONS_BEFORE_LISTING and self._list_if_cheaper(path):
                return True
        return False

    def _list_if_cheaper(self, folder: str) -> bool:
        """Give up once that has taken as many requests as a call for each inner folder would."""
        store = self.of(folder)
        assert isinstance(store, ObjectStore)
        inner = sum(same[-1].is_folder for same in self._folders[folder].values())
        if inner < QUESTIONS_BEFORE_LISTING:
            return False
        found = list(islice(store.objects(folder), inner * PAGE_OBJECTS))
        if len(found) < inner * PAGE_OBJECTS:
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
