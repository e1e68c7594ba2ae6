"""Reads and writes through formats the way a task does, with no job."""

from howdah_common.fs.local import LocalFileSystem
from howdah_engine.formats.base import ReadStats
from howdah_engine.plan.splits import make_splits, read_split
from howdah_engine.protocol.messages import Assignment, Kind
from howdah_engine.runtime.output import AttemptOutput

FS = LocalFileSystem()
SPLIT_SIZE = "mapreduce.input.fileinputformat.split.maxsize"


def saved(folder, data, name="in"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def splits_of(path, format, size=None, fs=FS):
    return make_splits(fs, [(str(path), format)], {SPLIT_SIZE: str(size)} if size else {})


def batches_of(path, format, size=None, batch_bytes=1 << 20, stats=None, fs=FS):
    stats = stats or ReadStats()
    return [
        batch
        for split in splits_of(path, format, size, fs)
        for _, piece in read_split(split)
        for batch in format.batches(fs, piece, batch_bytes, stats)
    ]


def read(path, format, size=None, **options):
    records = []
    for batch in batches_of(path, format, size, **options):
        assert len(batch) == len(batch.records()) > 0
        records += batch.records()
    return records


def places_of(path, format, size=None, **options):
    batches = batches_of(path, format, size, **options)
    return [batch.place(index) for batch in batches for index in range(len(batch))]


def attempt(folder, format, outputs=None, index=0, kind=Kind.REDUCE, reducers=1, **options):
    assignment = Assignment(
        job_id="job",
        attempt_id="attempt",
        kind=kind,
        index=index,
        package="",
        user="user",
        inputs=[],
        output="",
        conf={},
        reducers=reducers,
        attempt_output=str(folder),
    )
    return AttemptOutput(FS, assignment, format, outputs or {}, **options)


def write(folder, format, pairs, step=1 << 30, **options):
    """Write pairs as one attempt, `step` at a time, and return its closed output."""
    output = attempt(folder, format, **options)
    try:
        for start in range(0, len(pairs), step):
            output.write(*map(list, zip(*pairs[start : start + step], strict=True)))
        output.close()
    except BaseException:
        output.abort()
        raise
    return output


def files_in(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}
