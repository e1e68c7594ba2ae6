"""Where a TaskTracker keeps a job's files. None of them outlives the job, so none is synced."""

import os
from pathlib import Path

# A job's or an attempt's id. It becomes a file's name, so it holds no dot and no slash.
ID_PATTERN = r"^[A-Za-z0-9_-]{1,200}$"


class AttemptFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.work = path / "work"
        self.scratch = path / "scratch"
        self.fetched = path / "fetched"
        self.stack_dump = path / "stack"

    def is_as_new(self) -> bool:
        """Whether it holds only its two empty folders and its stack's empty file."""
        try:
            return (
                len(os.listdir(self.path)) == 3
                and not (os.listdir(self.work) or os.listdir(self.scratch))
                and not self.stack_dump.stat().st_size
                and self.work.stat().st_mode == self.scratch.stat().st_mode
            )
        except OSError:
            return False


class JobFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.package_file = path / "package.zip"
        self.package = path / "package"
        self.held = path / "held"
        self._name = str(path)

    def attempt(self, attempt_id: str) -> AttemptFolder:
        return AttemptFolder(self.path / attempt_id)

    def map_output(self, attempt_id: str) -> Path:
        return Path(self.map_output_name(attempt_id))

    def map_output_name(self, attempt_id: str) -> str:
        """For the shuffle, where making a `Path` would cost as much as reading a small segment."""
        return f"{self._name}/{attempt_id}.out"
