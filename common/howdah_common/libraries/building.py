"""Builds the environment for a job's pins, unless the cache has it."""

import contextlib
import os
import sys
import venv
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from zipfile import ZipFile

from howdah_common.libraries.cache import LOCK, Entry, open_entry
from howdah_common.libraries.caller import Caller
from howdah_common.libraries.credentials import restore
from howdah_common.libraries.environment import Environment
from howdah_common.libraries.indexes import Indexes
from howdah_common.libraries.installed import (
    BASE_FOLDERS,
    BASE_PYTHON,
    PLATFORM,
    name_of,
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
    if os.environ.get("PYTHONPATH"):  # The pins win over that too.
        sys.path.insert(0, os.path.dirname(__file__))
    for folder in {base!r}:
        site.addsitedir(folder)
"""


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
    return Environment(entry.path, entry.close)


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
                "with its own settings and credentials for pip or uv, so check those, and that "
                "the client reaches the index too. If the index has changed, remove the client's "
                "cache of libraries, to resolve them afresh."
            ) from None
