"""A job's source, as the command names it: a file, a folder or a zip."""

import contextlib
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, TextIO, cast

from howdah_common.errors import UsageError
from howdah_engine.jobcode.job_file import import_job_file
from howdah_engine.packaging.origins import Imported
from howdah_engine.protocol.archives import unpack_archive
from howdah_engine.protocol.package import FOLDER_ENTRY, top_of
from howdah_engine.runtime.tracebacks import user_traceback

MAX_IMPORT_OUTPUT_CHARS = 64 << 10
_LIBRARY_ADVICE = (
    "\nFor a library that the file imports at its top, Job(requirements=...) comes too late. List "
    "it in a `# /// script` block in the file, or pass --requirements FILE."
)


@dataclass(frozen=True)
class JobSource:
    name: str
    file: Path
    is_whole_folder: bool  # All of the file's folder travels, not only what it imports.
    module: ModuleType
    import_output: str
    folders: list[Path]  # The folders that the file added to the import path, and then its own.
    imported: Imported


@contextlib.contextmanager
def open_source(
    typed: str, before_import: Callable[[Path], None] = lambda _: None
) -> Iterator[JobSource]:
    """`before_import` is given the job file."""
    path = Path(typed).absolute()
    if not path.exists():
        raise UsageError(
            f"There is no job file {typed}. Name a .py file, a folder or .zip with a "
            f"{FOLDER_ENTRY}, or an example such as examples:wordcount."
        )
    if path.is_dir():
        before_import(path / FOLDER_ENTRY)
        yield _import(path / FOLDER_ENTRY, path.resolve().name, typed, is_whole_folder=True)
    elif path.suffix in (".zip", ".pyz"):
        with tempfile.TemporaryDirectory(prefix="howdah-source-") as folder:
            unpack_archive(path, Path(folder), f"{path.stem}.zip")
            entry = top_of(Path(folder)) / FOLDER_ENTRY
            before_import(entry)
            yield _import(entry, path.stem, typed, is_whole_folder=True)
    elif path.suffix == ".jar":
        raise UsageError(
            f"{typed} is a Java jar, and howdah has no JVM. Write the job in Python, or run "
            "Streaming commands with `howdah streaming`."
        )
    else:
        before_import(path)
        yield _import(path, path.stem, typed, is_whole_folder=False)


def _import(file: Path, name: str, typed: str, is_whole_folder: bool) -> JobSource:
    if is_whole_folder and not file.is_file():
        raise UsageError(f"{typed} has no {FOLDER_ENTRY}. Add one that defines the job.")
    output, path_before = _Tee(sys.stdout), set(sys.path) - {str(file.parent)}
    imported = Imported()
    try:
        with contextlib.redirect_stdout(cast(TextIO, output)), imported.watching_generators():
            module = import_job_file(file)
    except Exception as error:  # noqa: BLE001 - the user's file may raise anything.
        advice = _LIBRARY_ADVICE if isinstance(error, ModuleNotFoundError) else ""
        raise UsageError(
            f"{typed} does not import. Fix this, and run it again:\n{user_traceback(error)}{advice}"
        ) from None
    added = [Path(entry).absolute() for entry in sys.path if entry not in path_before]
    folders = list(dict.fromkeys([*added, file.parent]))
    imported.note_objects(module, folders)
    return JobSource(name, file, is_whole_folder, module, output.text, folders, imported)


class _Tee:
    """Keeps what a job file prints at import for the attempts' logs: tasks skip the import."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.text = ""

    def write(self, text: str) -> int:
        self.text += text[: MAX_IMPORT_OUTPUT_CHARS - len(self.text)]
        return self._stream.write(text)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (sys, "stdout")  # A module may have kept it in a global.

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
