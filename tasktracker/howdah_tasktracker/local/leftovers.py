"""Removes what attempts and embedded clusters leave.

A temporary folder can hold links to other paths. Whichever process removes it removes those too.
"""

import contextlib
import json
import os
import shutil
from pathlib import Path
from typing import Self

_PREFIX = "leftover-"
_JOB_PREFIX = "work-of-"


class WorkFolder(str):
    """A job's. It is cleared as its JobTracker would: a commit that was decided keeps its files."""

    job: tuple[str, str, str]

    @classmethod
    def of(cls, path: str, job_id: str, output: str, package: str) -> Self:
        folder = cls(path)
        folder.job = job_id, output, package
        return folder


def note(temporary: Path, path: str | os.PathLike[str]) -> None:
    if isinstance(path, WorkFolder):
        (temporary / f"{_JOB_PREFIX}{path.job[0]}").write_text(json.dumps([path, *path.job]))
    else:
        (temporary / f"{_PREFIX}{os.urandom(8).hex()}").symlink_to(os.path.abspath(path))


def remove(temporary: Path) -> None:
    for job in temporary.glob(f"{_JOB_PREFIX}*"):
        with contextlib.suppress(OSError, ValueError):  # Its writer may have been killed.
            _clear_up(*json.loads(job.read_text()))
    for link in temporary.glob(f"{_PREFIX}*"):
        remove_paths([link.readlink()])
    remove_tree(temporary)


def _clear_up(work: str, job_id: str, output: str, package: str) -> None:
    # A JobTracker deletes the package last. If it got that far, a store need not be asked again.
    if os.path.lexists(work if work.startswith("/") else package):
        from howdah_common.errors import HowdahError  # The fork server starts sooner without these.
        from howdah_common.fs.filesystem import COMMIT_FOLDER
        from howdah_common.fs.local import LocalFileSystem
        from howdah_common.stores.resolver import Resolver
        from howdah_jobtracker.commit.committer import discard

        try:
            discard(Resolver(LocalFileSystem()), output, job_id)
        except HowdahError:  # A job may have made its folders read-only.
            if work.startswith("/") and not os.path.exists(f"{output}/{COMMIT_FOLDER}"):
                remove_tree(Path(work))


def remove_paths(paths: list[Path]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):
            if path.is_dir() and not path.is_symlink():
                remove_tree(path)
            else:
                path.unlink()


def remove_tree(folder: Path) -> None:
    """Remove all that can be, including folders that a job has made read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        with contextlib.suppress(OSError):
            for parent, children, _ in os.walk(folder):
                for child in (Path(parent, name) for name in children):
                    if not child.is_symlink():
                        child.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)
