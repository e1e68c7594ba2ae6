"""The job package: a zip of all that a job's tasks need.

manifest.json    the format's version, and what the rest means
job.pickle       the job as it was at submission; without it, tasks import the job file
code/            the job file and its modules, on the tasks' import path
files/           side files, which appear in each task's working folder
archives/        side files that are unpacked first
libraries/       the wheels of those libraries that no index has
"""

import json
import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from howdah_common.errors import LimitExceeded, UsageError
from howdah_common.fs.os_errors import translating
from howdah_common.libraries.pins import Pins, Resolution
from howdah_common.messages import Message
from howdah_common.sizes import format_size
from howdah_engine.protocol.archives import check_is_archive, unpack_archive

FORMAT_VERSION = 3
MAX_PACKAGE_BYTES = 4 << 30
MANIFEST = "manifest.json"
PICKLE = "job.pickle"
CODE = "code"
FILES = "files"
ARCHIVES = "archives"
LIBRARIES = "libraries"
FOLDER_ENTRY = "__main__.py"
STREAMING_JOB_NAME = "streamjob"
NO_REDUCER = "NONE"


class StreamingSpec(Message):
    """A Streaming job's options, as Hadoop takes them. "" is Hadoop's default.

    Separators, key fields and the number of reducers are properties, and travel in the request.
    """

    mapper: str = ""
    combiner: str = ""
    reducer: str = ""
    input_format: str = ""
    output_format: str = ""
    partitioner: str = ""
    environment: dict[str, str] = {}
    lazy_output: bool = False


class PackageManifest(Message):
    version: int = FORMAT_VERSION
    entry: str | None = None  # The job file, within `code/`.
    import_output: str = ""  # What the job file printed when the client imported it.
    archives: dict[str, str] = {}  # For each folder name, its archive's file name.
    streaming: StreamingSpec | None = None  # A Streaming job has this in place of code.
    variables: dict[str, str | None] = {}  # What the client changed. None stands for a removal.
    secret_variables: list[str] = []  # The names of the variables that were not sent.
    seeds: dict[str, str] = {}  # See `randomness`.
    may_seed: bool = False  # Whether the program may have chosen those seeds.
    seeded_by_file: bool = False  # Whether the job file seeds a module's generator as it runs.
    seeded_by_driver: list[str] = []  # The modules that its driver has seeded since.
    needs_pandas: bool = False  # See `preloading`.
    libraries: Pins | None = None
    requirements_file: str = ""  # An uploaded job's side file, which a node is to resolve.

    @classmethod
    def read(cls, package_folder: Path) -> Self:
        try:
            manifest = cls.check(json.loads((package_folder / MANIFEST).read_bytes()))
        except (OSError, ValueError, RecursionError):
            raise UsageError(f"The job's package has no sound {MANIFEST}.") from None
        if manifest.version > FORMAT_VERSION:
            raise UsageError("The job was packaged by a newer howdah. Upgrade the cluster.")
        for name in (manifest.entry or FOLDER_ENTRY, *manifest.archives):
            check_name(name)
        return manifest


@dataclass(frozen=True)
class SideFile:
    source: Path  # A file, or a folder.
    name: str  # What tasks call it.
    is_archive: bool = False


def write_package(
    file: IO[bytes],
    manifest: PackageManifest,
    members: Mapping[str, Path | bytes] = {},
    side_files: Iterable[SideFile] = (),
    libraries: Resolution | None = None,
) -> None:
    """`members` maps each name in the package to its content. A folder goes in whole."""
    members, archives = dict(members), {}
    for side_file in _distinct(side_files):
        if side_file.is_archive:
            check_is_archive(side_file.source.name)
            archives[side_file.name] = side_file.source.name
        members[f"{ARCHIVES if side_file.is_archive else FILES}/{side_file.name}"] = (
            side_file.source
        )
    entries = dict(entry for member in members.items() for entry in _entries(*member))
    if libraries:
        manifest = manifest.model_copy(update={"libraries": libraries.pins})
        entries |= {
            f"{LIBRARIES}/{name}": libraries.wheels / name for name in libraries.pins.wheels
        }
        for name, content in entries.items() if libraries.secret_files else ():
            if isinstance(content, Path) and content.resolve() in libraries.secret_files:
                entries[name] = libraries.secret_files[content.resolve()].encode()
    _check_size(entries)
    # Nothing is compressed: most packages are small, and large side files mostly are already.
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as package:
        fields = {**manifest.model_dump(), "archives": archives}
        package.writestr(MANIFEST, json.dumps(fields))
        for name, content in entries.items():
            if isinstance(content, bytes):
                package.writestr(name, content)
                continue
            try:
                with translating(content):
                    package.write(content, name)
            except UnicodeEncodeError:
                raise UsageError(f"Rename {str(content)!r}: its name is not UTF-8.") from None


def unpack_package(zip_file: Path, folder: Path) -> None:
    unpack_archive(zip_file, folder, "package.zip")
    for name, file_name in PackageManifest.read(folder).archives.items():
        unpack_archive(folder / ARCHIVES / name, folder / FILES / name, file_name)
        (folder / ARCHIVES / name).unlink()


def fill_work_folder(package_folder: Path, work_folder: Path) -> None:
    """Make the side files appear in an attempt's working folder."""
    files = package_folder / FILES
    with translating(work_folder):
        for side_file in files.iterdir() if files.is_dir() else ():
            (work_folder / side_file.name).symlink_to(side_file.absolute())


def top_of(unpacked: Path) -> Path:
    """The folder with the job's code, which is one level down if the user zipped a folder."""
    inner = list(unpacked.glob(f"*/{FOLDER_ENTRY}"))
    return (
        inner[0].parent if len(inner) == 1 and not (unpacked / FOLDER_ENTRY).exists() else unpacked
    )


def walk_folder(folder: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    """As `os.walk`, following every link except one that would lead round in a circle."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        above = {path.resolve() for path in (Path(parent), *Path(parent).absolute().parents)}
        folders[:] = [name for name in folders if Path(parent, name).resolve() not in above]
        yield parent, folders, names


def refusal_of_driver(name: str) -> UsageError:
    return UsageError(
        f"{name} is a driver: its main(cluster, args) runs on a client, and submits jobs from "
        "there. Start it with `howdah run`, or upload a file that defines `job`."
    )


def check_name(name: str) -> None:
    if name in ("", ".", "..") or "/" in name or "\0" in name:
        raise UsageError(f"{name!r} cannot name a file in a job's package. Use a plain file name.")


def _distinct(side_files: Iterable[SideFile]) -> Iterable[SideFile]:
    by_name: dict[str, SideFile] = {}
    for side_file in side_files:
        check_name(side_file.name)
        first = by_name.setdefault(side_file.name, side_file)
        if first != side_file:
            raise UsageError(
                f"Two side files are named {first.name}: {first.source} and {side_file.source}. "
                f"Rename one for the tasks, as in {side_file.source}#other-name."
            )
    return by_name.values()


def _entries(name: str, content: Path | bytes) -> Iterator[tuple[str, Path | bytes]]:
    if isinstance(content, bytes) or not content.is_dir():
        yield name, content
        return
    for parent, _, names in walk_folder(content):
        for path in (Path(parent, child) for child in ("", *sorted(names))):
            yield os.path.normpath(f"{name}/{path.relative_to(content)}"), path


def _check_size(entries: Mapping[str, Path | bytes]) -> None:
    sizes = {}
    for name, content in entries.items():
        with translating(name):
            sizes[name] = len(content) if isinstance(content, bytes) else content.stat().st_size
    if sum(sizes.values()) > MAX_PACKAGE_BYTES:
        raise LimitExceeded(
            f"The job's package would be over {format_size(MAX_PACKAGE_BYTES)}; its largest file "
            f"is {max(sizes, key=sizes.__getitem__)}. Give large data to the job as an input."
        )
