"""The everyday jobs beside howdah 0.1.0: `python -m benchmarks.everyday [NAME...] [N%]`.

A NAME is a job's or a module's, such as `kept_aside`, and `10%` shrinks the inputs. Each time is
one run on an embedded cluster that is already up. Each job also runs with `howdah.compile=false`,
which must give the same output and the same counts of records.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.everyday import EverydayJob, everyday_jobs
from benchmarks.everyday.generators import GENERATORS
from benchmarks.harness import WORK, report, warm
from benchmarks.inputs import made_once
from benchmarks.peers import release

TOPIC = "everyday"
DRIVER = Path(__file__).with_name("driver.py")
# The release takes a second or two for so many, on two cores.
RECORDS = {
    "text": 1_000_000,
    "log": 2_000_000,
    "ratings": 2_500_000,
    "weather": 3_500_000,
    "sales": 1_000_000,
    "events": 900_000,
    "trips": 1_000_000,
}
RECORD_COUNTERS = ("MAP_INPUT_RECORDS", "MAP_OUTPUT_RECORDS", "REDUCE_OUTPUT_RECORDS")


@made_once
def everyday(folder: Path, name: str, records: int) -> None:
    GENERATORS[name](folder, records)


def run_all(howdah: str | Path, jobs: list[str], *options: str) -> list[dict]:
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        command = [howdah, "run", *options, DRIVER, f"{folder}/out", *jobs]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{howdah} failed:\n{done.stderr[-4000:]}")
    return [json.loads(line) for line in done.stdout.splitlines()]


def result_of(run: dict) -> tuple[str, dict[str, int]]:
    """The output, the counts of records, and the job's own counters, which are in lower case."""
    counters = run["counters"].items()
    return run["digest"], {k: n for k, n in counters if k in RECORD_COUNTERS or not k.isupper()}


def compiled_in(run: dict) -> list[str]:
    return [side for side in ("maps", "reduces") if run["counters"].get(f"COMPILED_{side.upper()}")]


def summarize(label: str, runs: list[tuple[list[str], float]], has_targets: bool) -> None:
    """A job counts as compiled if its maps were, since they do most of its work."""
    compiled = [speed_up for sides, speed_up in runs if "maps" in sides]
    others = [speed_up for sides, speed_up in runs if "maps" not in sides]
    share, target = 100 * len(compiled) / len(runs), "at least 66" * has_targets
    report(TOPIC, f"{label}: {len(compiled)} of {len(runs)} compile", share, "%", target)
    for which, speed_ups, least in (("those", compiled, 3), ("the others", others, 1)):
        if speed_ups:
            mean, target = statistics.geometric_mean(speed_ups), f"at least {least}" * has_targets
            report(TOPIC, f"{label}: the geometric mean of {which}", mean, "x", target)


def measure(jobs: list[EverydayJob], percent: int) -> None:
    sources = {job.input: everyday(job.input, RECORDS[job.input] * percent // 100) for job in jobs}
    for source in sources.values():
        warm(source)
    words = [f"{job.module}:{job.name}:{sources[job.input]}" for job in jobs]
    released, ours = run_all(release.howdah(), words), run_all("howdah", words)
    in_python = run_all("howdah", words, "-D", "howdah.compile=false")
    groups: dict[bool, list[tuple[list[str], float]]] = {}
    wrong = []
    for job, before, now, plain in zip(jobs, released, ours, in_python, strict=True):
        sides, speed_up = compiled_in(now), before["seconds"] / now["seconds"]
        times = " -> ".join(f"{run['seconds']:.2f}" for run in (before, now))
        note = f"{times} s ({plain['seconds']:.2f} s in Python)"
        report(
            TOPIC, f"{job.name}: compiled {' and '.join(sides) or 'nothing'}", speed_up, "x", note
        )
        groups.setdefault(job.module == "kept_aside", []).append((sides, speed_up))
        wrong += [job.name] if result_of(now) != result_of(plain) else []
    if wrong:
        sys.exit(f"These jobs give other results when they are compiled: {', '.join(wrong)}")
    for is_kept_aside, runs in sorted(groups.items()):
        summarize("Kept aside" if is_kept_aside else "Known beforehand", runs, is_kept_aside)


def main(words: list[str]) -> None:
    jobs = everyday_jobs()
    sizes = [word for word in words if word.endswith("%") and word[:-1].isdecimal()]
    names = set(words) - set(sizes)
    if unknown := names - {name for job in jobs for name in (job.name, job.module)}:
        sys.exit(f"There is no everyday job or module {min(unknown)}.")
    chosen = [job for job in jobs if not names or names & {job.name, job.module}]
    measure(chosen, int(sizes[0][:-1]) if sizes else 100)


if __name__ == "__main__":
    main(sys.argv[1:])
