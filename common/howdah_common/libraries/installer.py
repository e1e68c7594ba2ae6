"""Runs uv, for one cache entry that is being built."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from howdah_common.errors import UsageError
from howdah_common.libraries.cache import Entry
from howdah_common.libraries.indexes import Indexes
from howdah_common.libraries.installed import BASE_PYTHON

CHECK_INTERVAL_S = 0.1
MAX_MESSAGE_CHARS = 4000
TRIES = 2  # A run that a signal ended says nothing about the requirements.


class LibraryError(UsageError):
    """A job's libraries cannot be resolved or installed."""


class Installer:
    def __init__(
        self, entry: Entry, scratch: Path, indexes: Indexes, waiting: Callable[[], None]
    ) -> None:
        self.scratch = scratch
        self._entry = entry
        self._indexes = indexes
        self._waiting = waiting
        self._used_variables: set[str] = set()  # Their values may be secrets.

    def write(self, name: str, lines: list[str]) -> str:
        self._used_variables.update(re.findall(r"\$\{(\w+)\}", " ".join(lines)))
        (self.scratch / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
        return str(self.scratch / name)

    def uv(self, *arguments: str, python: str = BASE_PYTHON) -> None:
        """Raise a `LibraryError` with uv's own message if it fails."""
        options = ["--color=never", "--no-python-downloads", f"--python={python}"]
        flags = [flag for flag in self._indexes.arguments if flag not in arguments]
        if arguments[0] == "build":
            flags = [flag for flag in flags if flag == "--no-index"]
        else:  # A quiet build would not say why it failed.
            flags.append("--quiet")
        self._run([self._uv, *arguments, *options, *flags])

    @cached_property
    def _uv(self) -> str:
        if find_spec("uv"):
            from uv import find_uv_bin

            return find_uv_bin()
        # A machine that lacks howdah may lack uv too, and pip as well.
        python = sys.executable
        if not find_spec("pip"):
            self._run([python, "-m", "venv", str(self.scratch / "pip")])
            python = str(self.scratch / "pip/bin/python")
        target = self.scratch / "uv"
        self._run([python, "-m", "pip", "install", "--quiet", f"--target={target}", "uv>=0.10"])
        return str(target / "bin/uv")

    def _run(self, command: list[str]) -> None:
        for _ in range(TRIES):
            with tempfile.TemporaryFile("w+", errors="replace", dir=self.scratch) as output:
                code = self._wait_for(command, output.fileno())
                output.seek(0)
                if code >= 0:
                    if code:
                        raise LibraryError(self._shown(output.read()))
                    return
        raise LibraryError(f"The installer was killed by signal {-code}. Check the free memory.")

    def _wait_for(self, command: list[str], output: int) -> int:
        defaults = {
            "UV_CACHE_DIR": str(self.scratch / "cache"),  # uv's usual one grows without bound.
            "UV_NO_WRAP": "1",
            "SOURCE_DATE_EPOCH": "315532800",  # The same source then gives the same wheel.
        }
        self._waiting()
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=output,
            env=defaults | self._indexes.variables,
            pass_fds=[self._entry.lock.fileno()],  # If we are killed, the next build waits for it.
            start_new_session=True,
        )
        try:
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    return process.wait(CHECK_INTERVAL_S)
                self._waiting()
                self._entry.check_room()
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _shown(self, output: str) -> str:
        text = re.sub(rf"(file://)?{re.escape(str(self.scratch))}/(\w+/)*", "", output)
        for variable in self._used_variables:
            if value := self._indexes.variables.get(variable):
                text = text.replace(value, f"${{{variable}}}")
        return self._indexes.shown(text).strip()[-MAX_MESSAGE_CHARS:]


@contextlib.contextmanager
def installer_for(
    entry: Entry, indexes: Indexes, waiting: Callable[[], None]
) -> Iterator[Installer]:
    scratch = entry.path / "scratch"
    scratch.mkdir()
    try:
        yield Installer(entry, scratch, indexes, waiting)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
