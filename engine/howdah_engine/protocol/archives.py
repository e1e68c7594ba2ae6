"""Unpacks users' archives: never outside their folder, and never past a limit."""

import os
import shutil
import stat
import tarfile
import zipfile
import zlib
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
        except tarfile.FilterError as error:
            raise UsageError(f"{name} is refused: {error}.") from None
        except _DAMAGE as error:
            raise UsageError(f"{name} is not a sound archive: {error}.") from None
        except (FileExistsError, NotADirectoryError, IsADirectoryError):
            raise UsageError(f"{name} holds a file and a folder of one name.") from None


class _Allowance:
    """Counts an archive's entries against the limits. No entry unpacks past its stated size."""

    def __init__(self, name: str, limit_bytes: int) -> None:
        self.name = name
        self._limit_bytes = limit_bytes
        self._entries = 0
        self._bytes = 0

    def take(self, entry: str, size_bytes: int) -> None:
        path = PurePosixPath(entry)
        if path.is_absolute() or ".." in path.parts:
            raise UsageError(f"{self.name} is refused: its entry {entry!r} leads outside it.")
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
    with tarfile.open(archive) as entries:
        for entry in entries:
            allowance.take(entry.name, entry.size)
            entries.extract(entry, folder, filter="data")
