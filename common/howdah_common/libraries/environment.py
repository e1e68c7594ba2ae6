"""A job's environment: its pinned libraries, laid over what the node's own Python has.

It is a virtual environment that holds only the pins that the node lacks. Its import path goes on
into the node's own folders, so howdah, and any library that the job does not list, are the node's.
"""

import contextlib
import importlib
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from zipfile import ZipFile

from howdah_common.libraries.cache import LOCK, Entry, open_entry
from howdah_common.libraries.caller import Caller
from howdah_common.libraries.credentials import restore
from howdah_common.libraries.indexes import Indexes
from howdah_common.libraries.installed import (
    BASE_FOLDERS,
    BASE_PYTHON,
    PLATFORM,
    distributions,
    name_of,
    site_folders,
    versions,
)
from howdah_common.libraries.installer import LibraryError, installer_for
from howdah_common.libraries.pins import Pins

INSTALLING = "Waiting for the job's libraries to be installed"

# The environment's own Python imports this as it starts.
_START_UP = """\
import fcntl, os, site, sys

if os.path.samefile(sys.prefix, {folder!r}):
    # The cache removes no environment while a process holds this lock.
    lock = os.open({lock!r}, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_SH)
    for folder in {base!r}:
        site.addsitedir(folder)
"""


class Environment:
    def __init__(self, folder: Path, entry: Entry | None = None) -> None:
        """With its `entry`, the cache keeps it until it is closed."""
        self.folder = folder
        self._entry = entry
        self.python = folder / "bin/python"
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))

    @property
    def replaces_any(self) -> bool:
        """Whether it has its own copy of a library that the node has, and may have loaded."""
        return not distributions([self.site]).keys().isdisjoint(distributions(BASE_FOLDERS))

    def clashes(self) -> list[str]:
        """The libraries of which this process has loaded another version. It is too late for it."""
        own, found = versions([self.site]), []
        files = {
            n: getattr(m, "__dict__", {}).get("__file__") for n, m in sys.modules.copy().items()
        }
        for name, info in distributions([self.site]).items():
            paths = (info / "RECORD").read_text("utf-8").splitlines()
            tops = {path.partition("/")[0].partition(".")[0] for path in paths}
            loaded = (files.get(top) or "" for top in tops - {"_distutils_hack"})
            homes = {"".join(file.rpartition("-packages/")[:2]) for file in loaded} - {""}
            if versions(homes).get(name, own[name]) != own[name]:
                found.append(name)
        return found

    def activate(self) -> None:
        """Have this process import the libraries in preference to the node's own."""
        if str(self.site) not in sys.path:
            before = list(sys.path)
            place = min(map(before.index, site_folders()), default=len(before))
            site.addsitedir(str(self.site))
            added = [entry for entry in sys.path if entry not in before]
            sys.path[:] = [*before[:place], *added, *before[place:]]
            importlib.invalidate_caches()

    def enter(self) -> None:
        """Activate it for the programs that this process starts too."""
        self.activate()
        sys.executable = str(self.python)
        sys.prefix = sys.exec_prefix = os.environ["VIRTUAL_ENV"] = str(self.folder)
        # A library that the node already had keeps its commands beside the node's Python.
        beside = (os.path.normpath(f"{folder}/../../../bin") for folder in BASE_FOLDERS)
        path = [str(self.python.parent), os.environ.get("PATH", os.defpath), *beside]
        os.environ["PATH"] = os.pathsep.join(path)

    def close(self) -> None:
        if self._entry:
            self._entry.close()


def open_environment(
    pins: Pins,
    wheels: Path,
    caller: Caller,
    originals: Sequence[str] = (),
    howdah: tuple[str, Path] | None = None,
) -> Environment:
    """Return an environment from the cache, having built it if need be.

    Args:
        pins: What it must have.
        wheels: The wheels that travel with the pins lie somewhere below this folder.
        caller: Who waits for it.
        originals: The job's requirements as written, whose credentials the pins lack.
        howdah: For a machine that lacks howdah, the digest and the path of a zip of it.
    """
    present = set(versions(BASE_FOLDERS).items())
    lines = [line for line in pins.lines if _pin_of(line) not in present]
    python = [os.path.realpath(BASE_PYTHON), sys.version, PLATFORM, BASE_FOLDERS]
    key = ["environment", python, lines, sorted(pins.wheels.items()), howdah and howdah[0]]
    waiting = partial(caller.waiting, INSTALLING)

    def build(entry: Entry) -> None:
        import venv

        environment = Environment(entry.path)
        venv.create(entry.path, symlinks=True)
        wanted = [restore(line, originals) for line in lines]
        wanted += (_wheel_line(wheels, *wheel) for wheel in pins.wheels.items())
        if wanted:
            options = {n: [restore(v, originals) for v in each] for n, each in pins.indexes.items()}
            provided = ["howdah", *(name_of(line) for line in pins.lines if line not in lines)]
            indexes = Indexes(caller.variables, options)
            _install(entry, wanted, provided, pins.platform == PLATFORM, indexes, waiting)
        if howdah:
            with ZipFile(howdah[1]) as files:
                files.extractall(environment.site)
        lock = entry.path.with_name(LOCK)
        start_up = _START_UP.format(folder=str(entry.path), lock=str(lock), base=BASE_FOLDERS)
        (environment.site / "_howdah_base.py").write_text(start_up, "utf-8")
        (environment.site / "zz_howdah_base.pth").write_text("import _howdah_base\n")

    entry = open_entry(key, build, waiting)
    return Environment(entry.path, entry)


def _pin_of(line: str) -> tuple[str, str]:
    return name_of(line), line.split()[0].partition("==")[2]


def _wheel_line(folder: Path, name: str, digest: str) -> str:
    with contextlib.suppress(StopIteration):
        wheel = next(file for file in folder.rglob("*.whl") if file.name == name)
        return f"{name_of(name.partition('-')[0])} @ {wheel.as_uri()} --hash=sha256:{digest}"
    raise LibraryError(f"The job's package lacks the wheel {name}. Submit the job again.")


def _install(
    entry: Entry,
    wanted: list[str],
    provided: list[str],
    is_complete: bool,
    indexes: Indexes,
    waiting: Callable[[], None],
) -> None:
    with installer_for(entry, indexes, waiting) as installer:
        # On another platform than the client's, the pins may need further libraries.
        scope = "--no-deps" if is_complete else f"--excludes={installer.write('own.txt', provided)}"
        pins = f"--requirements={installer.write('pins.txt', wanted)}"
        python = str(Environment(entry.path).python)
        try:
            installer.uv("pip", "install", pins, scope, "--compile-bytecode", python=python)
        except LibraryError as error:
            raise LibraryError(
                f"The job's libraries cannot be installed:\n{error}\nEach machine installs them "
                "with its own settings and credentials for pip or uv. Check those, or put the "
                "wheels in a folder and name it with --find-links in the requirements."
            ) from None
