"""Which jobs wrote what a job read, and which read or replaced what it wrote.

Only a job that succeeded has written anything, and its data lasts until the next such job at the
same path. If A writes /d, B fails to overwrite it, C reads it and D overwrites it, then C's input
was written by A and replaced by D, and B has no part in it.
"""

import sqlite3
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from howdah_common.errors import LimitExceeded
from howdah_common.fs.filesystem import is_within
from howdah_common.fs.globs import expand_braces, is_hidden, name_matches
from howdah_common.fs.urls import parent
from howdah_jobtracker.core.rows import MAX_INTEGER, JobRecord
from howdah_jobtracker.resources import SCRATCH_FOLDER, DataPlace, JobData, JobRef, JobStatus
from howdah_jobtracker.state.catalog import as_text, root_of

JOBS_SHOWN = 10
CANDIDATES = 1000
# A job's end is timed by another clock than the next job's submission.
SLACK_MS = 20
STEPS_AROUND = 30


class Published(NamedTuple):
    """The folder that a job has published, by which one can tell that it is still there."""

    path: str
    version: str


class Lineage(NamedTuple):
    data: JobData
    published: dict[str, Published]  # By job, for this one and those that wrote its inputs.


class Steps(NamedTuple):
    jobs: list[tuple[JobStatus, list[int]]]  # Each with the numbers of the steps that it reads.
    first: int  # The number of the first of them.
    total: int


@lru_cache(4096)
def feeds(output: str, pattern: str) -> bool:
    """Whether a job with the input `pattern` reads any of the folder `output`."""
    try:
        alternatives = {pattern, *expand_braces(pattern)}
    except LimitExceeded:
        return False
    names = output.split("/")
    return any(
        all(
            name == part or name_matches(name, part)
            for name, part in zip(names, parts, strict=False)
        )
        and not any(map(is_hidden, names[len(parts) :]))
        for parts in (alternative.rstrip("/").split("/") for alternative in alternatives)
    )


def trace(database: sqlite3.Connection, record: JobRecord, inputs_shown: int) -> Lineage:
    request, number = record.request, record.number
    involved = [number]
    inputs = []
    for path in request.inputs[:inputs_shown]:
        pattern = as_text(request.submitter.own_path(path))
        found = _writers(database, pattern, record) if path else {}
        writers = list(found)
        involved += writers[:JOBS_SHOWN]
        read = [root_of(pattern), *found.values()]
        replacer, _ = _replacer(database, read, record.submitted_ms + SLACK_MS)
        place = _place(database, record, path, replacer)
        lists = {"written_by": _refs(database, writers), "has_more_jobs": len(writers) > JOBS_SHOWN}
        inputs.append(place.model_copy(update=lists))
    data = JobData(
        inputs=inputs,
        more_inputs=len(request.inputs) - len(inputs),
        output=_output(database, record),
    )
    rows = database.execute(
        "SELECT id, output, version FROM catalog "
        f"WHERE job IN ({', '.join(map(str, involved))}) AND wrote_ms AND version NOT NULL"
    )
    return Lineage(data, {job_id: Published(*folder) for job_id, *folder in rows})


def steps_around(database: sqlite3.Connection, number: int) -> Steps:
    pipeline = "SELECT pipeline FROM catalog WHERE job = :job"
    peers = f"FROM catalog WHERE job = :job OR pipeline = ({pipeline})"
    query = f"SELECT count(*), total(job < :job) {peers}"
    total, earlier = database.execute(query, {"job": number}).fetchone()
    skipped = max(min(int(earlier) - STEPS_AROUND, total - 2 * STEPS_AROUND), 0)
    rows = database.execute(
        f"SELECT job, output, state {peers} ORDER BY job LIMIT :limit OFFSET :skipped",
        {"job": number, "limit": 2 * STEPS_AROUND, "skipped": skipped},
    )
    jobs = []
    writers: dict[str, int] = {}  # The last step that succeeded, by its output.
    for step, (job, output, state) in enumerate(rows.fetchall(), skipped + 1):
        inputs = database.execute("SELECT pattern, root FROM inputs WHERE job = ?", [job])
        reads = {
            writer
            for pattern, root in inputs
            for path, writer in writers.items()
            if (is_within(path, root) or is_within(root, path)) and feeds(path, pattern)
        }
        jobs += [(status, sorted(reads)) for status in _statuses(database, [job])]
        if state == "SUCCEEDED":
            writers[output] = step
    return Steps(jobs, skipped + 1, total)


def _output(database: sqlite3.Connection, record: JobRecord) -> DataPlace:
    query = "SELECT output, wrote_ms FROM catalog WHERE job = ? AND wrote_ms"
    if not (row := database.execute(query, [record.number]).fetchone()):
        return _place(database, record, record.request.output, None)
    output, wrote_ms = row
    replacer, replaced_ms = _replacer(database, [output], wrote_ms)
    is_near, paths = _near("root", output)
    rows = database.execute(
        f"SELECT job, pattern FROM inputs CROSS JOIN catalog USING (job) WHERE {is_near} "
        "AND job > ? AND submitted_ms >= ? AND submitted_ms < ? ORDER BY job LIMIT ?",
        [*paths, record.number, wrote_ms - SLACK_MS, replaced_ms - SLACK_MS, CANDIDATES],
    )
    readers = list(dict.fromkeys(job for job, pattern in rows if feeds(output, pattern)))
    lists = {"read_by": _refs(database, readers), "has_more_jobs": len(readers) > JOBS_SHOWN}
    return _place(database, record, record.request.output, replacer).model_copy(update=lists)


def _place(
    database: sqlite3.Connection, record: JobRecord, path: str, replacer: int | None
) -> DataPlace:
    submitter = record.request.submitter
    own = submitter.own_path(path)
    is_temporary = is_within(own, submitter.scratch_folder or SCRATCH_FOLDER)
    replaced_by = next(iter(_refs(database, [replacer] if replacer else [])), None)
    return DataPlace(
        path=own,
        is_temporary=is_temporary,
        since="replaced" if replaced_by else None,
        replaced_by=replaced_by,
    )


def _writers(database: sqlite3.Connection, pattern: str, reader: JobRecord) -> dict[int, str]:
    """Each one's output, by its number."""
    is_near, paths = _near("output", root_of(pattern))
    rows = database.execute(
        f"SELECT job, output, is_whole FROM catalog WHERE {is_near} "
        "AND job < ? AND wrote_ms <= ? ORDER BY job DESC LIMIT ?",
        [*paths, reader.number, reader.submitted_ms + SLACK_MS, CANDIDATES],
    )
    writers: dict[int, str] = {}
    covered: set[str] = set()  # Whatever earlier jobs wrote at these paths was gone by then.
    for job, output, is_whole in rows:
        if covered.isdisjoint(_ancestry(output)):
            writers |= {job: output} if feeds(output, pattern) else {}
            covered.update([output] if is_whole else [])
        if len(writers) > JOBS_SHOWN:
            break
    return writers


def _replacer(
    database: sqlite3.Connection, places: list[str], after_ms: int
) -> tuple[int | None, int]:
    """The first job that has since written over any of `places`, and when it did."""
    paths = {path for place in places for path in _ancestry(place)}
    job, wrote_ms = database.execute(
        f"SELECT job, min(wrote_ms) FROM catalog WHERE output IN ({', '.join('?' * len(paths))}) "
        "AND is_whole AND wrote_ms > ?",
        [*paths, after_ms],
    ).fetchone()
    return job, wrote_ms or MAX_INTEGER


def _near(column: str, path: str) -> tuple[str, list[str]]:
    """A condition, with its values, for the paths at, above and below `path`."""
    paths, folder = _ancestry(path), path.rstrip("/")
    below = f"{column} > ? AND {column} < ?"  # "0" follows "/".
    condition = f"({column} IN ({', '.join('?' * len(paths))}) OR {below})"
    return condition, [*paths, f"{folder}/", f"{folder}0"]


@lru_cache(1024)
def _ancestry(path: str) -> list[str]:
    paths = [path]
    while (above := parent(paths[-1])) != paths[-1]:
        paths.append(above)
    return paths


def _refs(database: sqlite3.Connection, numbers: list[int]) -> list[JobRef]:
    return [JobRef(id=job.id, name=job.name) for job in _statuses(database, numbers[:JOBS_SHOWN])]


def _statuses(database: sqlite3.Connection, numbers: Iterable[int]) -> list[JobStatus]:
    return [
        JobStatus.unpack(status)
        for number in numbers
        for [status] in database.execute("SELECT status FROM jobs WHERE number = ?", [number])
    ]
