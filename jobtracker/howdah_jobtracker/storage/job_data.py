"""Holds what the history says of a job's data against what the block store has now."""

from howdah_blockstore.client_protocol import Entry
from howdah_common.errors import HowdahError
from howdah_jobtracker.resources import DataPlace, JobData, JobState, JobStatus
from howdah_jobtracker.state.catalog import root_of
from howdah_jobtracker.state.lineage import Published
from howdah_jobtracker.state.queries import Queries
from howdah_jobtracker.storage.browsing import Storage


async def job_data(
    queries: Queries, storage: Storage, job: JobStatus, inputs_shown: int
) -> JobData:
    data, published = await queries.lineage(job.id, inputs_shown)
    if not storage.exists:
        return data
    paths = {path for place in (*data.inputs, data.output) for path in _stored_at(place)}
    paths |= {folder.path for folder in published.values() if folder.path.startswith("/")}
    try:
        entries = await storage.find_all(sorted(paths))
    except HowdahError as error:
        return data.model_copy(update={"problem": str(error)})
    inputs = [_input(place, job, published, entries) for place in data.inputs]
    output = data.output
    if job.state is JobState.SUCCEEDED:
        is_other = bool(_successor(published.get(job.id), entries))
        output = _checked(output, entries, is_other)
    return data.model_copy(update={"inputs": inputs, "output": output})


def _input(
    place: DataPlace, job: JobStatus, published: dict[str, Published], entries: dict[str, Entry]
) -> DataPlace:
    """A user may have put other data where a job's was, before this job read it or after."""
    writers, is_other = [], False
    for writer in place.written_by:
        successor = None if place.since else _successor(published.get(writer.id), entries)
        if not successor or successor.accessed_ms > job.submitted_ms:
            writers.append(writer)
            is_other |= bool(successor)
    return _checked(place.model_copy(update={"written_by": writers}), entries, is_other)


def _successor(folder: Published | None, entries: dict[str, Entry]) -> Entry | None:
    """What now has the path of a job's folder, if that is something else."""
    entry = folder and entries.get(folder.path)
    return entry if folder and entry and entry.version != folder.version else None


def _checked(place: DataPlace, entries: dict[str, Entry], is_other: bool) -> DataPlace:
    if not (paths := _stored_at(place)):
        return place
    found = next((path for path in paths if path in entries), "")
    since = ("replaced" if is_other else place.since) if found else "removed"
    return place.model_copy(update={"stored_at": found, "since": since})


def _stored_at(place: DataPlace) -> list[str]:
    """A path with a wildcard may be a file's very name, or else a pattern."""
    return [place.path, root_of(place.path)] if place.path.startswith("/") else []
