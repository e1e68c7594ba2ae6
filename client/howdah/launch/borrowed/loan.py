"""What the user asks to borrow. Every job's start imports this, so it imports little."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from howdah_common.errors import UsageError

if TYPE_CHECKING:
    from howdah.launch.launchers.base import Launcher

MAX_WORKERS = 2000


@dataclass(frozen=True)
class Loan:
    on: Any  # A system's name or URL, or a SparkSession.
    workers: int | None
    options: Sequence[str]

    def launcher(self, held: int) -> "Launcher":
        """Connect to the system. See `slurm.connect` for `held`."""
        if self.on == "slurm":
            from howdah.launch.launchers import slurm

            return slurm.connect(self.workers, self.options, held)
        if self.on == "ray":
            from howdah.launch.launchers.ray import RayLauncher

            return RayLauncher(self.workers, self.options)
        from howdah.launch.launchers.spark import SparkLauncher

        return SparkLauncher("" if self.on == "spark" else self.on, self.workers, self.options)


def loan_of(
    on: object, workers: int | None, options: Sequence[str] | Mapping[str, object] | None
) -> Loan | None:
    if on is None:
        if workers is not None or options:
            raise UsageError("Workers and their options need a system: --on slurm, ray or spark.")
        return None
    is_url = isinstance(on, str) and on.startswith("spark://")
    if not (on in ("slurm", "ray", "spark") or is_url or type(on).__name__ == "SparkSession"):
        raise UsageError(
            f"howdah cannot borrow machines from {on!r:.100}. Name slurm, ray, spark or "
            "spark://HOST:7077, or in Python pass a SparkSession."
        )
    if workers is not None and not (type(workers) is int and 1 <= workers <= MAX_WORKERS):
        raise UsageError(f"The number of workers is 1 to {MAX_WORKERS:,}, not {workers!r:.100}.")
    if isinstance(options, Mapping):
        texts = {n: v if isinstance(v, str) else json.dumps(v) for n, v in options.items()}
        options = [f"{name}={text}" for name, text in texts.items()]
    return Loan(on, workers, [options] if isinstance(options, str) else list(options or ()))
