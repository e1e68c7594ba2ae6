"""Notes what an attempt's Python code reads as it runs, and checks that again before a reuse.

A read is named by its kind and its subject, as in "file /etc/hosts". Python announces the opening
of files and folders to an audit hook. For the rest, a few functions are wrapped.
"""

import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, wraps
from itertools import takewhile
from types import FrameType
from typing import Any
from urllib.parse import unquote, urlsplit

from howdah_engine.fingerprint import audit
from howdah_engine.fingerprint.digests import digest_of, version_of
from howdah_engine.fingerprint.surroundings import (
    ABSOLUTE_PATH,
    MAX_FILES,
    SYSTEM_FOLDERS,
    is_howdahs_module,
    is_installed,
    is_operational,
)
from howdah_engine.jobcode import randomness
from howdah_engine.plan.splits import read_split
from howdah_engine.protocol.fingerprints import Reads
from howdah_engine.protocol.messages import Assignment, Kind
from howdah_engine.protocol.package import PackageManifest
from howdah_engine.runtime.context import task_conf
from howdah_engine.runtime.host import Host
from howdah_engine.task import Task

# Only from these does howdah call a job's code. What the rest reads is howdah's own business.
_CALLERS_OF_JOBS = ("howdah_engine.python.", "howdah_engine.jobcode.", "howdah.examples.")
_STARTS_COMMANDS = "howdah_engine.streaming."
# These pass each path through `expanduser`, and then read it in compiled code.
_TABLE_LIBRARIES = ("pyarrow", "pandas", "polars")
_PASSING_VARIABLES = re.compile(r"HOWDAH_\w+|(OLD)?PWD|SHLVL|TMPDIR|_|PYTEST_CURRENT_TEST")
_POSITION = "mapreduce.task.partition"
_PER_TASK = {
    **dict.fromkeys([_POSITION, "mapreduce.task.id", "mapreduce.task.attempt.id"], _POSITION),
    "mapreduce.job.maps": "mapreduce.job.maps",
}
_PER_RUN = ("mapreduce.output.fileoutputformat.outputdir", "mapreduce.job.user.name")
_WORDS = {
    "variable": "the variable {} changed",
    "variables": "the set of environment variables changed",
    "file": "the file {} changed",
    "folder": "the folder {} changed",
    "tree": "the folder {} changed",
    "database": "the database {} changed",
    "program": "the program {} changed",
    "setting": "the setting {} changed",
    "task": "the tasks' numbers changed",
    "seed": "the seed changed",
}


def changed_read(reads: Reads, assignment: Assignment, host: Host) -> str:
    """Say which of them no longer holds, if any. Call it before the job is loaded."""
    states = _States(assignment, host)
    for name, state in reads.items():
        kind, _, subject = name.partition(" ")
        applies = kind != "task" or assignment.kind is not Kind.PLAN
        if applies and state != states.of(kind, subject):
            return _WORDS["file" if kind == "tree" and os.path.isfile(subject) else kind].format(
                subject
            )
    return ""


@contextmanager
def recording(
    assignment: Assignment, host: Host, begun: "Recorder | None" = None
) -> Iterator["Recorder"]:
    """`begun` has watched the job load, or this process's earlier attempts too."""
    if begun:
        begun.move_to(assignment, host)
    recorder = begun or Recorder(assignment, host)
    with recorder.watching():
        yield recorder
    recorder.finish()


class _States:
    def __init__(self, assignment: Assignment, host: Host) -> None:
        self._variables = dict(os.environ)  # What the job itself sets is in its fingerprint.
        self._conf, self._package = task_conf(assignment), host.package_folder

    def of(self, kind: str, subject: str) -> str:
        match kind:
            case "variable":
                return digest_of(self._variables.get(subject))
            case "variables":
                names = (n for n in self._variables if not _PASSING_VARIABLES.fullmatch(n))
                return digest_of(sorted(names))
            case "setting" | "task":
                return digest_of(self._conf.get(subject))
            case "seed":
                seeds = PackageManifest.read(self._package).seeds
                return digest_of(seeds.get("job"), seeds.get(subject))
            case "program":
                return version_of(shutil.which(subject, path=self._variables.get("PATH")) or "")
            case "database":  # A mere reader makes an empty log, and removes it again.
                log = f"{subject}-wal"
                has_log = os.path.exists(log) and os.path.getsize(log)
                return digest_of(version_of(subject), version_of(log) if has_log else "")
            case "folder":
                with suppress(OSError):
                    return digest_of(sorted(os.listdir(subject)))
            case "tree":
                files = []
                for parent, _, inside in os.walk(subject, followlinks=True):
                    files += [f"{parent}/{name}" for name in inside]
                    if len(files) > MAX_FILES:
                        return os.urandom(16).hex()
                return digest_of(version_of(subject), [(f, version_of(f)) for f in sorted(files)])
        return version_of(subject)


class Recorder:
    def __init__(self, assignment: Assignment, host: Host, is_lasting: bool = False) -> None:
        """One that lasts notes a read of the attempt's input too, which no later split covers."""
        self._is_lasting = is_lasting
        self.reads: Reads | None = None  # It stays None if the attempt may have read unseen.
        self._found: Reads = {}
        self._start_ns, self._branches = time.time_ns(), randomness.branches
        self._is_watching = self._has_lost_track = False
        self._busy: set[int] = set()  # These threads are noting a read, and so read by themselves.
        self._last_module = next(reversed(sys.modules))
        self._made: set[str] = set()
        self.move_to(assignment, host)

    def move_to(self, assignment: Assignment, host: Host) -> None:
        self._states, self._package = _States(assignment, host), host.package_folder
        folders = (host.package_folder, host.scratch_folder, os.getcwd())
        self._own_folders = tuple(f"{f(p)}/" for p in folders for f in (str, os.path.realpath))
        self._split = None if self._is_lasting else assignment.split
        for name in [name for name in self._found if name.startswith("task ")]:
            self._found[name] = self._states.of(*name.split(" "))
        self._settled: set[tuple[str, Any]] = set()
        vars(self).pop("_inputs", None)

    @contextmanager
    def watching(self) -> Iterator[None]:
        handlers: dict[str, Callable[..., None]] = {
            "open": self._opened,
            "os.listdir": lambda path: self._path("folder", path),
            "os.scandir": lambda path: self._path("folder", path),
            "os.symlink": lambda source, *_: self._path("tree", source),
            "os.link": lambda source, *_: self._path("file", source),
            "tempfile.mkdtemp": self._made.add,
            "sqlite3.connect": self._connected,
            "subprocess.Popen": self._started,
            "os.system": lambda command: self._started("sh", ["sh", command]),
            "os.fork": self.lose_track,
        }

        with ExitStack() as undo:

            def replace(holder: Any, name: str, value: Any) -> None:
                undo.callback(setattr, holder, name, getattr(holder, name))
                setattr(holder, name, value)

            for name in ("stat", "lstat", "access"):
                replace(os, name, self._wrapped_look(getattr(os, name), undo))
            replace(os.path, "expanduser", self._wrapped_expansion(os.path.expanduser))
            replace(os.environ, "__class__", self._noting_variables())
            for name, value in self._task_properties().items():
                replace(Task, name, value)
            undo.enter_context(audit.auditing(handlers))
            self._is_watching = True
            undo.callback(setattr, self, "_is_watching", False)
            yield

    def finish(self) -> None:
        # To look at the fork server's modules would copy their pages into this process.
        for name in list(takewhile(self._last_module.__ne__, reversed(sys.modules))):
            if name.startswith("multiprocessing.popen_"):
                self.lose_track()
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if isinstance(file, str) and not (is_installed(file) or is_howdahs_module(name)):
                self._imported(file)
        generators = randomness.shared_generators().items()
        drawn = [name for name, each in generators if not randomness.is_just_seeded(each)]
        drawn += ["job"] * (randomness.branches > self._branches)
        # Unless the program has chosen a seed, one task's draws are as good as another's.
        if drawn and PackageManifest.read(self._package).may_seed:
            for kind, subject in [("task", _POSITION), *(("seed", name) for name in drawn)]:
                self._note(kind, subject)
        self.reads = None if self._has_lost_track else dict(self._found)

    def _imported(self, file: str) -> None:
        """An editable library's module, which may have been edited since it was imported."""
        if not file.startswith(self._own_folders):
            self._note("file", file)
            with suppress(OSError):
                self._has_lost_track |= os.stat(file).st_ctime_ns >= self._start_ns

    def _note(self, kind: str, subject: str) -> None:
        if (name := f"{kind} {subject}") in self._found or self._has_lost_track:
            return
        try:
            with self._reading():
                self._found[name] = self._states.of(kind, subject)
        except (OSError, ValueError):
            self.lose_track()
        self._has_lost_track |= len(self._found) > MAX_FILES

    @contextmanager
    def _reading(self) -> Iterator[None]:
        self._busy.add(threading.get_ident())
        try:
            yield
        finally:
            self._busy.discard(threading.get_ident())

    def lose_track(self) -> None:
        self._has_lost_track = True

    def _is_jobs(self, callers: tuple[str, ...] = _CALLERS_OF_JOBS) -> bool:
        """Whether the job's code is reading, and not howdah or Python's search for a module."""
        if not self._is_watching or self._has_lost_track or threading.get_ident() in self._busy:
            return False
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code.co_filename in (__file__, audit.__file__):
            frame = frame.f_back
        if frame and frame.f_code.co_filename.startswith("<frozen importlib"):
            return False
        is_howdahs = False
        while frame:
            module = str(frame.f_globals.get("__name__"))
            if module.startswith("howdah_common."):  # A job's format is handed a file system.
                is_howdahs = True
            elif is_howdahs_module(module):
                if module not in (__name__, audit.__name__):
                    return module.startswith(callers) and not is_howdahs
            elif not is_installed(frame.f_code.co_filename):
                return True
            frame = frame.f_back
        return not is_howdahs

    def _path(self, kind: str, typed: Any) -> None:
        if not isinstance(typed, str | bytes | os.PathLike):
            return
        text = os.fsdecode(typed)
        if (kind, text) in self._settled or not self._is_jobs():
            return
        if (path := self._outside(text)) and path not in self._inputs:
            self._note(kind, path)
        if text.startswith("/") and len(self._settled) < MAX_FILES:
            self._settled.add((kind, text))

    @cached_property
    def _inputs(self) -> set[str]:
        """The split has their versions."""
        return {piece.path for _, piece in read_split(self._split)} if self._split else set()

    def _outside(self, typed: str) -> str | None:
        """The path in full, unless the fingerprint covers it or the attempt has made it."""
        try:
            path = typed if typed.startswith("/") else os.path.join(os.getcwd(), typed)
        except OSError:
            return None
        folder = f"{os.path.normpath(path)}/"
        if folder.startswith((*self._own_folders, *SYSTEM_FOLDERS)) or is_installed(folder):
            return None
        above = folder
        while above := above.rpartition("/")[0]:
            if above in self._made:
                return None
        return path

    def _opened(self, typed: Any, mode: str | None, flags: int) -> None:
        if isinstance(typed, int):
            return
        if flags & os.O_TRUNC or (flags & os.O_EXCL and not self._exists(typed)):
            with suppress(OSError):
                self._made.add(os.path.abspath(os.fsdecode(typed)))
        elif flags & os.O_ACCMODE != os.O_WRONLY:
            self._path("file", typed)

    def _exists(self, path: Any) -> bool:
        with self._reading():
            return os.path.lexists(path)

    def _connected(self, database: Any) -> None:
        text = os.fsdecode(database)
        self._path("database", unquote(urlsplit(text).path) if text.startswith("file:") else text)

    def _started(self, program: Any, arguments: Any, *_: object) -> None:
        """What a program reads is not known, but its arguments are likely."""
        if self._is_jobs((*_CALLERS_OF_JOBS, _STARTS_COMMANDS)):
            if "/" not in (text := os.fsdecode(program)):
                self._note("program", text)
            elif path := self._outside(text):
                self._note("file", path)
            for text in map(os.fsdecode, arguments[1:]):
                for path in [text] * text.startswith("/") + ABSOLUTE_PATH.findall(text):
                    self._path("file", path)
                for name in re.findall(r"\$\{?([A-Za-z_]\w*)", text):
                    os.environ.get(name)

    def _wrapped_look(self, function: Callable[..., Any], undo: ExitStack) -> Callable[..., Any]:
        @wraps(function)
        def look(path: Any, *more: Any, **options: Any) -> Any:
            self._looked(path)
            return function(path, *more, **options)

        for option in ("dir_fd", "fd", "follow_symlinks", "effective_ids"):
            if function in (able := getattr(os, f"supports_{option}")):
                able.add(look)
                undo.callback(able.discard, look)
        return look

    def _looked(self, path: Any) -> None:
        # To resolve one of the attempt's own paths is to look at each folder above it.
        above = isinstance(path, str) and f"{path.removesuffix('/')}/"
        if not (above and any(own.startswith(above) for own in self._own_folders)):
            self._path("file", path)

    def _wrapped_expansion(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        @wraps(function)
        def expand(path: Any) -> Any:
            expanded = function(path)
            if str(sys._getframe(1).f_globals.get("__name__")).startswith(_TABLE_LIBRARIES):
                self._path("tree", expanded)
            return expanded

        return expand

    def _noting_variables(self) -> type:
        base: Any = type(os.environ)
        recorder, settled, get = self, set(), base.__getitem__

        class Noting(base):  # type: ignore[misc]
            def __getitem__(self, name: str) -> Any:
                if name not in settled and isinstance(name, str) and recorder._is_jobs():
                    settled.add(name)
                    if not _PASSING_VARIABLES.fullmatch(name):
                        recorder._note("variable", name)
                return get(self, name)

            def __iter__(self) -> Any:
                if recorder._is_jobs():
                    recorder._note("variables", "")
                return super().__iter__()

        return Noting

    def _task_properties(self) -> dict[str, property]:
        def note(name: str) -> None:
            if name in _PER_TASK:
                self._note("task", _PER_TASK[name])
            elif name in _PER_RUN or (is_operational(name) and name != "mapreduce.job.reduces"):
                self._note("setting", name)

        class Noting(dict[str, str]):
            def __getitem__(self, name: str) -> str:
                if name not in settled:
                    settled.add(name)
                    note(str(name))
                return super().__getitem__(name)

            def get(self, name: str, default: Any = None) -> Any:
                try:
                    return self[name]
                except KeyError:
                    return default

            def __iter__(self) -> Iterator[str]:  # This makes a copy ask for each item.
                return super().__iter__()

            def items(self) -> Any:
                return dict(self).items()

            def __reduce__(self) -> Any:
                return dict, (dict(self),)

        def conf(task: Task) -> Noting:
            if not made:
                made.append(Noting(plain_conf(task)))
            return made[0]

        def attempt_id(task: Task) -> Any:
            note(_POSITION)
            return plain_id(task)

        made: list[Noting] = []
        settled: set[str] = set()
        plain_conf, plain_id = (vars(Task)[name].fget for name in ("conf", "attempt_id"))
        return {"conf": property(conf), "attempt_id": property(attempt_id)}
