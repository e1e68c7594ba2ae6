"""Where a TaskTracker keeps a job's files. None of them outlives the job, so none is synced."""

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


class JobFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.package_file = path / "package.zip"
        self.package = path / "package"
        self.held = path / "held"

    def attempt(self, attempt_id: str) -> AttemptFolder:
        return AttemptFolder(self.path / attempt_id)

    def map_output(self, attempt_id: str) -> Path:
        return Path(self.map_output_name(attempt_id))

    def map_output_name(self, attempt_id: str) -> str:
        """For the shuffle, where making a `Path` would cost as much as reading a small segment."""
        return f"{self.path}/{attempt_id}.out"
