"""What an environment that is already built adds to a job of one line, start-up included."""

import statistics
import tempfile
from pathlib import Path

from benchmarks.harness import WORK, report, time_command
from tests.commandline import HOWDAH
from tests.wheels import make_wheel, own_settings

ROUNDS = 7
MAPPER = """
from howdah import Job

def mapper(line):
    import {module}
    yield line, {module}.VERSION

job = Job(mapper, requirements={requirements})
"""
PLAIN = "No requirements"
JOBS = {
    PLAIN: MAPPER.format(module="beside", requirements=[]),
    "requirements=": MAPPER.format(module="tiny", requirements=["tiny"]),
    "A script block": '# /// script\n# dependencies = ["howdah", "tiny"]\n# ///\nimport tiny\n'
    + MAPPER.format(module="tiny", requirements=[]),
}


def run(folder: Path, source: str) -> float:
    (folder / "job.py").write_text(source)
    settings = own_settings(folder) | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": f"{folder}/wheels"}
    paths = (folder / name for name in ("job.py", "in.txt", "out"))
    seconds = time_command([HOWDAH, "run", *paths, "--overwrite"], settings)
    assert (folder / "out/part-00000").read_text() == "a\t1.0\n"
    return seconds


def main() -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        folder = Path(name)
        make_wheel(folder / "wheels", "tiny")
        (folder / "beside.py").write_text("VERSION = '1.0'")
        (folder / "in.txt").write_text("a\n")
        first, *rounds = [
            {label: run(folder, source) for label, source in JOBS.items()}
            for _ in range(1 + ROUNDS)
        ]
    medians = {label: statistics.median(each[label] for each in rounds) for label in JOBS}
    plain_s = medians.pop(PLAIN)
    report("libraries", PLAIN, plain_s, "s")
    for label, seconds in medians.items():
        report("libraries", f"{label}: its first run", first[label], "s")
        report("libraries", f"{label}: added once it is cached", seconds - plain_s, "s", "< 0.5")


if __name__ == "__main__":
    main()
