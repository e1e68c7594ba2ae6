"""Where a TaskTracker keeps a job's files. None of them outlives the job, so none is synced."""

from dataclasses import dataclass
from pathlib import Path

# A job's or an attempt's id. It becomes a file's name, so it holds no dot and no slash.
ID_PATTERN = r"^[A-Za-z0-9_-]{1,200}$"


@dataclass(frozen=True)
class AttemptFolder:
    path: Path

    @property
    def work(self) -> Path:
        return self.path / "work"

    @property
    def scratch(self) -> Path:
        return self.path / "scratch"

    @property
    def fetched(self) -> Path:
        return self.path / "fetched"

    @property
    def stack_dump(self) -> Path:
        return self.path / "stack"


@dataclass(frozen=True)
class JobFolder:
    path: Path

    @property
    def package_file(self) -> Path:
        return self.path / "package.zip"

    @property
    def package(self) -> Path:
        return self.path / "package"

    def attempt(self, attempt_id: str) -> AttemptFolder:
        return AttemptFolder(self.path / attempt_id)

    def map_output(self, attempt_id: str) -> Path:
        return self.path / f"{attempt_id}.out"
