"""What every benchmark shares: its work folder, a fair environment, timing and reporting."""

import json
import os
import secrets
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

WORK = Path(os.environ.get("HOWDAH_BENCHMARK_DIR", Path(__file__).parent / "work")).absolute()
RESULTS = WORK / "results.jsonl"
CORES = os.cpu_count() or 1

# The first slows every Streaming script, and the second every start.
for _variable in ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "HOWDAH_CLUSTER"):
    os.environ.pop(_variable, None)
os.environ["HOWDAH_CACHE_DIR"] = str(WORK / "cache")  # The user's own is left alone.
os.environ.setdefault("HOWDAH_CACHE_KEY", secrets.token_hex(16))


@dataclass
class Stopwatch:
    seconds: float = 0.0


@contextmanager
def stopwatch() -> Iterator[Stopwatch]:
    watch, start = Stopwatch(), time.perf_counter()
    yield watch
    watch.seconds = time.perf_counter() - start


def time_command(command: Sequence[str | Path], env: Mapping[str, str] = {}) -> float:
    """Seconds that a whole process takes. It must succeed."""
    with stopwatch() as watch:
        done = subprocess.run(command, env={**os.environ, **env}, capture_output=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr.decode(errors='replace')[-4000:]}")
    return watch.seconds


def warm(folder: Path) -> None:
    """Bring an input into the page cache, so that whoever runs first is not the one to pay."""
    files = sorted(folder.iterdir())
    subprocess.run(["cat", *files], stdout=subprocess.DEVNULL, check=True)


def report(topic: str, label: str, value: float, unit: str, target: str = "") -> None:
    """Print one figure, and add it to the results file."""
    print(f"{topic:<12} {label:<64} {value:>12,.2f} {unit:<8} {target}".rstrip(), flush=True)
    WORK.mkdir(parents=True, exist_ok=True)
    with RESULTS.open("a") as results:
        figure = {"topic": topic, "label": label, "value": value, "unit": unit, "target": target}
        print(json.dumps(figure), file=results)


Run = Callable[[Path, Path], float]  # Turns a source into an output, and returns the seconds.


def timed(function: Callable[..., object], *first: object) -> Run:
    def run(source: Path, output: Path) -> float:
        with stopwatch() as watch:
            function(*first, source, output)
        return watch.seconds

    return run


@dataclass
class Work:
    topic: str
    source: Path
    check: Callable[[Path, Path], None]

    def time(self, who: str, run: Run, runs: int = 1, warm_up: bool = False) -> float:
        """The median of `runs`, in seconds."""
        times = []
        for _ in range(runs + warm_up):
            with tempfile.TemporaryDirectory(dir=WORK) as folder:
                warm(self.source)
                times.append(run(self.source, Path(folder, "out")))
                self.check(self.source, Path(folder, "out"))
        seconds = statistics.median(times[warm_up:])
        report(self.topic, who, seconds, "s")
        return seconds

    def ratio(self, label: str, value: float, target: str = "") -> None:
        report(self.topic, label, value, "x", target)
