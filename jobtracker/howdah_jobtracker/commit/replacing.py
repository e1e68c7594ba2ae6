"""Decides which of an output's files a stepwise commit replaces, or refuses it. It does no I/O."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from howdah_common.errors import Conflict, PathExists
from howdah_common.fs.filesystem import (
    FOREIGN_FOLDER,
    SUCCESS_MARKER,
    ListedFile,
    foreign_files,
    refuse_foreign_files,
    refuse_to_replace,
)
from howdah_common.sizes import format_size
from howdah_engine.protocol.messages import Overwrite
from howdah_engine.protocol.tables import TablePart, check_shapes, parts_of, table_part
from howdah_jobtracker.commit.plan import folders_above
from howdah_jobtracker.resources import ReplacedPartition

LEAST_SHARE_KEPT = 0.1
_OUR_PART = re.compile(r"(.*/)?part-([mr]-)?\d{5,}(-empty[-\d]+)?(\.[^/]*)?")
# What programs write differently in one value: case, leading zeros, and a fraction of zeros.
_TRUTH = re.compile("=(True|False)(?=/|$)")
_PADDING = re.compile(r"(?<==)0+(?=\d)|\.0+(?=/|$)")


class Replacement(NamedTuple):
    old: Sequence[str] = ()  # The places of the files that go.
    partitions: Sequence[ReplacedPartition] = ()
    # Others' files that stay. The new marker would make them look like the job's own.
    foreign: Sequence[str] = ()


def replacement(
    output: str,
    present: Sequence[ListedFile],
    new: Mapping[str, int],
    overwrite: Overwrite,
    allow_shrink: bool,
) -> Replacement:
    """`new` has each new file's size, by its place."""
    if not present:
        return Replacement()
    places = [file.place for file in present]
    refuse_to_replace(output, overwrite, SUCCESS_MARKER in places, places)
    if overwrite != "partitions":
        refuse_foreign_files(output, present)
        return Replacement(places)

    parts = {place: part for place in new if (part := table_part(place)) and part.shape.columns}
    held = parts_of(present)
    check_shapes(output, held, {part.output: part.shape for part in parts.values()})
    # Spark escapes other characters in a folder's name than we do.
    written = {_meaning(part.partition): part.partition for part in parts.values()}
    _refuse_respelling(output, held, written)

    def partition_of(place: str) -> str | None:
        found = (written.get(_meaning(folder)) for folder in folders_above([place]))
        return next(filter(None, found), None)

    folders, old = set(folders_above(new)), [SUCCESS_MARKER]
    old_bytes, new_bytes = Counter[str](), Counter[str]()
    for file in present:
        if partition := partition_of(file.place):
            old_bytes[partition] += file.size_bytes
            old.append(file.place)
        elif file.place in folders or any(each in new for each in folders_above([file.place])):
            raise PathExists(
                f"{output}/{file.place} is in the way of the job's files, and is none of the "
                f"partitions that it replaces. Move it out of {output}, or choose another path."
            )
        elif file.place in new and file.place != SUCCESS_MARKER:
            old.append(file.place)
    going = set(old)
    judged = [f for f in present if f.place in going or f.place.startswith(f"{FOREIGN_FOLDER}/")]
    refuse_foreign_files(output, judged, "--overwrite-partitions")
    for place, part in parts.items():
        new_bytes[part.partition] += new[place]
    replaced = [
        ReplacedPartition(partition=name, old_bytes=size, new_bytes=new_bytes[name])
        for name, size in sorted(old_bytes.items())
    ]
    if not allow_shrink:
        _refuse_shrinking(output, replaced)
    return Replacement(old, replaced, foreign_files(present))


def _meaning(folder: str) -> tuple[str, ...]:
    return tuple(unquote(level, errors="surrogateescape") for level in folder.split("/"))


def _refuse_respelling(
    output: str, held: Mapping[str, TablePart], written: Mapping[tuple[str, ...], str]
) -> None:
    """`paid=True` beside Spark's `paid=true` would double its rows, but as texts they differ."""

    def roughly(folder: str) -> str:
        return _PADDING.sub("", _TRUTH.sub(lambda word: word[0].lower(), unquote(folder)))

    known = {_meaning(part.partition) for part in held.values()}
    fresh = {roughly(folder): folder for meaning, folder in written.items() if meaning not in known}
    for place, part in held.items():
        if not _OUR_PART.fullmatch(place) and (ours := fresh.get(roughly(part.partition))):
            raise Conflict(
                f"The job writes the partition {ours}, and {output} has {part.partition}, which "
                "may be the same, so the table is left as it was. Give the job's values as "
                "text, spelled as the table's folders spell them."
            )


def _refuse_shrinking(output: str, replaced: list[ReplacedPartition]) -> None:
    if shrunk := [p for p in replaced if p.new_bytes < p.old_bytes * LEAST_SHARE_KEPT]:
        first, others = shrunk[0], f" (and {len(shrunk) - 1:,} more)" if shrunk[1:] else ""
        raise Conflict(
            f"The partition {output}/{first.partition}{others} would shrink from "
            f"{format_size(first.old_bytes)} to {format_size(first.new_bytes)}, so the table is "
            "left as it was. A job replaces each partition that it writes a row to: filter late "
            "rows out, or give it all the input of that partition. If the loss is meant, pass "
            "-D howdah.partitions.allow.shrink=true."
        )
