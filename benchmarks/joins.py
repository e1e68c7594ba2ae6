"""A join by named inputs, beside the same join with values that the reducer tells apart."""

import functools
from pathlib import Path

from benchmarks import answers, inputs
from benchmarks.harness import Run, Work, time_command

JOBS = Path(__file__).parent / "jobs"
NAMED = "named_join.py"


@inputs.made_once
def two_tables(folder: Path) -> None:
    """The customers of the usual join, and half of its orders, in a file each."""
    lines = list(answers.lines_in(inputs.join()))
    for kind, step in (("customer", 1), ("order", 2)):
        own = [line for line in lines if line.startswith(kind.encode())]
        (folder / f"{kind}s").write_bytes(b"\n".join([*own[::step], b""]))


def running(job: str, *words: str) -> Run:
    return lambda *paths: time_command(["howdah", "run", JOBS / job, *words, *paths])


def main() -> None:
    work = Work("joins", two_tables(), functools.partial(answers.check_job, "join"))
    fields = work.time("some fields, tagged by hand", running("join.py"), runs=3)
    mapper = work.time("some fields, named, with mapper=", running(NAMED, "mapper"), runs=3)
    work.ratio("some fields: tagged / named", fields / mapper, "at least 1")
    rows = work.time("whole rows, tagged by hand", running(NAMED, "tags"), runs=3)
    key = work.time("whole rows, named, with key=", running(NAMED, "key"), runs=3)
    work.ratio("whole rows: tagged / named", rows / key, "at least 1")
    work.ratio("some fields tagged / whole rows named", fields / key)


if __name__ == "__main__":
    main()
