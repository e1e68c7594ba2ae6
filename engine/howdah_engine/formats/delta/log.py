"""Asks deltalake which files make up a table, and what its log says of them.

It reads a local copy of the log, so the table may lie in any of howdah's file systems.
"""

import json
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from howdah_common.errors import HowdahError
from howdah_common.fs.filesystem import FileStatus, FileSystem
from howdah_common.stores.objects import in_parallel
from howdah_engine.formats.delta.reader import LogEntry
from howdah_engine.formats.errors import BadInput, shown
from howdah_engine.formats.reading.format import LoggedFile
from howdah_engine.protocol.errors import on_local_disk

LOG = "_delta_log/"
UUID_CHARACTERS = 20
_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "v2Checkpoint"),
    "vacuumProtocolCheck",
}
_VERSIONED = re.compile(rf"{LOG}(\d{{20}})\.(json|checkpoint\..*)")
_WHOLE_CHECKPOINT = re.compile(r"checkpoint\.([0-9a-f-]{36}\.json|([0-9a-f-]{36}\.)?parquet)")
_SIDE_FILE = re.compile(rf"{LOG}_sidecars/.*|(.*/)?deletion_vector_[0-9a-f-]{{36}}\.bin")


def current_files(fs: FileSystem, folder: str, files: Sequence[FileStatus]) -> list[LoggedFile]:
    """`files` are all that were found below `folder`."""
    places = {file.path.removeprefix(folder).lstrip("/"): file for file in files}
    if not any(map(_VERSIONED.fullmatch, places)):
        raise BadInput(
            f"{folder} is not a Delta table, since it has no {LOG} with a version in it. Give "
            "Delta() the table's own folder."
        )
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch).resolve()

        def fetch(place: str) -> None:
            with fs.open(places[place].path, places[place].version) as stored, on_local_disk(copy):
                (copy / place).parent.mkdir(parents=True, exist_ok=True)
                with open(copy / place, "wb") as file:
                    shutil.copyfileobj(stored, file)

        list(in_parallel(fetch, _needed(list(places))))
        try:
            for sidecar in _actions(copy.glob(f"{LOG}*.checkpoint.*"), "sidecar"):
                _refuse_outside(folder, sidecar.get("path"))
            entries = dict(_entries(DeltaTable(copy), copy, folder))
        except HowdahError:
            raise
        except (DeltaError, OSError, ValueError, pa.ArrowException) as error:
            reason = str(error).replace(str(copy), folder).partition("\n")[0].strip(" .")
            raise BadInput(
                f"The log of the Delta table {folder} cannot be read: {reason}."
            ) from None
    found = []
    for place in sorted(entries, key=lambda place: place.split("/")):
        if re.match(r"/|[\w+.-]+:/|(.*/)?\.\./", place):
            raise BadInput(
                f"The Delta table {folder} has the file {shown(place)}, outside its folder, as a "
                "shallow clone does. Read a deep clone, or the original."
            )
        # A commit may have come between the listing of the file's folder and that of the log.
        if not (file := places.get(place) or fs.find(f"{folder}/{place}")):
            raise BadInput(f"{folder}/{place} is in its Delta table's log, but does not exist.")
        found.append((file, entries[place]))
    return found


def _needed(places: list[str]) -> list[str]:
    """The log from its last checkpoint on, and the files that it may refer to."""
    matches = list(filter(None, map(_VERSIONED.fullmatch, places)))
    first = max((m[1] for m in matches if _WHOLE_CHECKPOINT.fullmatch(m[2])), default="")
    others = (place for place in places if _SIDE_FILE.fullmatch(place) and "../" not in place)
    return [*(m[0] for m in matches if m[1] >= first and "/" not in m[2]), *others]


def _entries(table: DeltaTable, copy: Path, folder: str) -> Iterator[tuple[str, LogEntry]]:
    features = set(table.protocol().reader_features or ())
    mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none")
    if unknown := sorted(features - _FEATURES) + ["column mapping by id"] * (mapping == "id"):
        raise BadInput(
            f"The Delta table {folder} uses {unknown[0]}, which howdah does not read. Export it to "
            "Parquet first."
        )
    schema = bytes(pa.schema(table.schema().to_arrow()).serialize())
    kept = dict(_kept_rows(table, copy, folder)) if "deletionVectors" in features else {}
    actions = pa.table(table.get_add_actions())
    has_partitions = table.metadata().partition_columns
    partitions = actions["partition"].to_pylist() if has_partitions else [{}] * len(actions)
    for path, values in zip(actions["path"].to_pylist(), partitions, strict=True):
        place = unquote(path)
        yield place, LogEntry(schema, mapping == "name", values, kept.pop(place, None))
    if kept:
        raise ValueError(f"{min(kept)} has deleted rows, but is none of its files")


def _actions(files: Iterable[Path], kind: str, field: str = "") -> Iterator[dict[str, Any]]:
    """The log's actions of one kind, or one field of each."""
    for file in filter(Path.is_file, files):
        if file.suffix == ".json":
            rows = [json.loads(line) for line in file.read_bytes().splitlines() if line.strip()]
        else:
            with pq.ParquetFile(file) as parquet:
                rows = parquet.read([f"{kind}.{field}".rstrip(".")]).to_pylist()
        for row in rows:
            for name in filter(None, (kind, field)):
                row = row.get(name) if isinstance(row, dict) else None
            if isinstance(row, dict):
                yield row


def _refuse_outside(folder: str, name: object) -> None:
    """deltalake would follow any path or URL in the log, so only plain names may reach it."""
    if not re.fullmatch(r"(?!\.)[\w.-]*", str(name)):
        raise BadInput(
            f"The log of the Delta table {folder} refers to {shown(str(name))}, which may be "
            "outside its folder, as in a shallow clone. Read a deep clone, or the original."
        )


def _kept_rows(table: DeltaTable, copy: Path, folder: str) -> Iterator[tuple[str, bytes]]:
    for vector in _actions((copy / LOG).rglob("*"), "add", "deletionVector"):
        storage, name = vector.get("storageType"), str(vector.get("pathOrInlineDv"))
        if storage != "i":  # That is inline, and "u" is a folder's name and then a UUID.
            _refuse_outside(folder, name[:-UUID_CHARACTERS] if storage == "u" else name)
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for uri, mask in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
            deleted = ~mask.values.to_numpy(zero_copy_only=False)
            place = unquote(uri).removeprefix(f"file://{copy}/")
            yield place, zlib.compress(np.packbits(deleted).tobytes())
