"""Unpacks users' archives: never outside their folder, and never past a limit."""

import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path, PurePosixPath

from howdah_common.errors import LimitExceeded, UsageError
from howdah_common.fs.os_errors import translating
from howdah_common.sizes import format_size

MAX_UNPACKED_BYTES = 16 << 30
MAX_ENTRIES = 500_000
ZIP_EXTENSIONS = (".zip", ".jar", ".whl", ".egg")
TAR_EXTENSIONS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, NotImplementedError)


def check_is_archive(name: str) -> None:
    if not name.lower().endswith(ZIP_EXTENSIONS + TAR_EXTENSIONS):
        kinds = ", ".join(ZIP_EXTENSIONS + TAR_EXTENSIONS)
        raise UsageError(f"{name} is not an archive that howdah unpacks ({kinds}).")


def unpack_archive(archive: Path, folder: Path, name: str, limit_bytes: int | None = None) -> None:
    """Unpack `archive` into `folder`. `name` gives its kind, and stands for it in errors."""
    check_is_archive(name)
    unpack = _unpack_zip if name.lower().endswith(ZIP_EXTENSIONS) else _unpack_tar
    with translating(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            unpack(archive, folder, _Allowance(name, limit_bytes or MAX_UNPACKED_BYTES))
        except _DAMAGE as error:
            raise UsageError(f"{name} is not a sound archive: {error}.") from None
        except (FileExistsError, NotADirectoryError, IsADirectoryError):
            raise UsageError(
                f"{name} holds a folder, and a file or link of the same name."
            ) from None


class _Allowance:
    """Counts an archive's entries against the limits. No entry unpacks past its stated size."""

    def __init__(self, name: str, limit_bytes: int) -> None:
        self.name = name
        self._limit_bytes = limit_bytes
        self._entries = 0
        self._bytes = 0

    def refusal(self, entry: str, fault: str) -> UsageError:
        return UsageError(f"{self.name} is refused: its entry {entry!r} {fault}.")

    def check_inside(self, entry: str) -> None:
        path = PurePosixPath(entry)
        if path.is_absolute() or ".." in path.parts:
            raise self.refusal(entry, "leads outside it")

    def take(self, entry: str, size_bytes: int) -> None:
        self.check_inside(entry)
        self._entries += 1
        self._bytes += size_bytes
        if self._entries > MAX_ENTRIES or self._bytes > self._limit_bytes:
            raise LimitExceeded(
                f"{self.name} unpacks to over {format_size(self._limit_bytes)} or "
                f"{MAX_ENTRIES:,} files. Give large data to the job as an input."
            )


def _unpack_zip(archive: Path, folder: Path, allowance: _Allowance) -> None:
    with zipfile.ZipFile(archive) as entries:
        for entry in entries.infolist():
            allowance.take(entry.filename, entry.file_size)
            if entry.flag_bits & 1:
                raise UsageError(f"{allowance.name} is encrypted. Zip it without a password.")
        for entry in entries.infolist():
            target = folder / entry.filename
            (target if entry.is_dir() else target.parent).mkdir(parents=True, exist_ok=True)
            if not entry.is_dir():  # A link becomes a plain file that holds its text.
                with entries.open(entry) as source, target.open("wb") as copy:
                    shutil.copyfileobj(source, copy, 1 << 20)
                if entry.external_attr >> 16 & stat.S_IXUSR:
                    os.chmod(target, 0o755)


def _unpack_tar(archive: Path, folder: Path, allowance: _Allowance) -> None:
    """`tarfile`'s filters would do, but Python 3.11.2 lacks them, and they refuse `bin/python`.

    Symbolic links are made last, in folders that exist by then, so nothing is written through one.
    """
    links: dict[Path, str] = {}
    with tarfile.open(archive) as entries:
        for entry in entries:
            allowance.take(entry.name, entry.size)
            target = folder / entry.name
            if entry.isdir():
                target.mkdir(parents=True, exist_ok=True)
                continue
            if target.is_dir():
                raise IsADirectoryError
            target.parent.mkdir(parents=True, exist_ok=True)
            if entry.islnk() and folder / entry.linkname == target:  # A file was packed twice.
                continue
            target.unlink(missing_ok=True)  # A later entry replaces an earlier one.
            links.pop(target, None)
            if entry.issym():
                links[target] = entry.linkname
            elif entry.islnk():
                allowance.check_inside(entry.linkname)
                if (first := folder / entry.linkname) in links:
                    links[target] = links[first]
                elif first.is_file():
                    os.link(first, target)
                else:
                    raise allowance.refusal(entry.name, "is a link to a file that it lacks")
            elif source := entries.extractfile(entry):
                with source, target.open("xb") as copy:
                    shutil.copyfileobj(source, copy, 1 << 20)
                target.chmod(entry.mode & (0o755 if entry.mode & stat.S_IXUSR else 0o644) | 0o600)
                with suppress(OverflowError, ValueError):
                    os.utime(target, (entry.mtime, entry.mtime))  # Bytecode is checked against it.
            else:
                raise allowance.refusal(entry.name, "is a device or a pipe")
    _make_links(links, folder, allowance)


def _make_links(links: dict[Path, str], folder: Path, allowance: _Allowance) -> None:
    """Of what lies outside, a link may name only a file, as a virtual environment's Python is."""
    for link, text in links.items():
        link.symlink_to(text)
    inside = os.path.realpath(folder)
    for link in links:
        end = os.path.realpath(link)
        if not Path(end).is_relative_to(inside) and os.path.exists(end) and not os.path.isfile(end):
            raise allowance.refusal(str(link.relative_to(folder)), "leads outside it")
