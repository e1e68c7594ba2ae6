"""Cuts a copy of many files into bundles, and copies one. Small files go many to a call."""

import os
import secrets
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from howdah_blockstore.checksums import Data
from howdah_blockstore.client.lease import Layout, Lease, Payload
from howdah_blockstore.client.link import Link
from howdah_blockstore.client.reader import FileReader
from howdah_blockstore.client.writer import FileWriter, check_block_count
from howdah_blockstore.client_protocol import (
    MAX_BATCH,
    LocatedBlock,
    LocatedFile,
    WriteMode,
    WrittenFile,
)
from howdah_blockstore.replica import MAX_READ_BYTES, Range
from howdah_common.errors import FileChanged, HowdahError, Unavailable, UsageError
from howdah_common.fs.copying import Errors, Progress, noting_failure
from howdah_common.fs.durable import sync
from howdah_common.fs.os_errors import translating

PARALLEL_BUNDLES = 4
BUNDLE_FILES = 500

T = TypeVar("T")
Upload = tuple[Path | bytes, str]


class _Download(NamedTuple):
    path: str
    target: str
    # A small file's one block, or none if it is empty. None itself for any other file.
    blocks: list[LocatedBlock] | None

    @property
    def size_bytes(self) -> int:
        return sum(block.size_bytes for block in self.blocks or ())


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, MAX_BATCH)):
        yield batch


def _bundles(
    items: Iterable[T], size_of: Callable[[T], int], limit_bytes: int
) -> Iterator[list[T]]:
    """Runs of items that stay within the limit. A larger item goes alone."""
    bundle: list[T] = []
    total_bytes = 0
    for item in items:
        size_bytes = size_of(item)
        if bundle and (total_bytes + size_bytes > limit_bytes or len(bundle) == BUNDLE_FILES):
            yield bundle
            bundle, total_bytes = [], 0
        bundle.append(item)
        total_bytes += size_bytes
    if bundle:
        yield bundle


# In


def plan_uploads(files: Iterable[Upload]) -> Iterator[list[Upload]]:
    return _bundles(files, _upload_bytes, MAX_READ_BYTES)


def _upload_bytes(upload: Upload) -> int:
    source, _ = upload
    try:
        return len(source) if isinstance(source, bytes) else source.stat().st_size
    except OSError:
        return 0  # Opening it will say why.


def put_bundle(
    link: Link, mode: WriteMode, layout: Layout, uploads: Sequence[Upload], step: Progress
) -> Errors:
    errors: Errors = {}
    with ExitStack() as cleanup:
        sources = []
        for source, path in uploads:
            with noting_failure(errors, path):
                sources.append((path, _open_source(source, cleanup)))
        try:
            lease = Lease(link, [path for path, _ in sources], mode, layout, step)
            cleanup.callback(lease.abort)
            verdicts = list(zip(sources, lease.refused, strict=True))
            errors |= {path: error for (path, _), error in verdicts if error}
            sources = [source for source, error in verdicts if not error]
            return errors | _store(lease, sources) if sources else errors
        except Unavailable:
            raise
        except HowdahError as error:
            return {path: error for path, _ in sources} | errors


def _store(lease: Lease, sources: list[tuple[str, Payload]]) -> Errors:
    block_bytes = lease.block_bytes
    starts = [range(0, whole.size_bytes, block_bytes) for _, whole in sources]
    for (path, _), offsets in zip(sources, starts, strict=True):
        check_block_count(path, len(offsets))
    blocks = (
        Payload(whole.read, offset, min(block_bytes, whole.size_bytes - offset))
        for (_, whole), offsets in zip(sources, starts, strict=True)
        for offset in offsets
    )
    for bundle in _bundles(blocks, lambda block: block.size_bytes, block_bytes):
        lease.ship(bundle)
    block_ids = iter(lease.block_ids())
    files = [
        WrittenFile(path=path, block_ids=list(islice(block_ids, len(offsets))))
        for (path, _), offsets in zip(sources, starts, strict=True)
    ]
    verdicts = zip(files, lease.commit(files), strict=True)
    return {file.path: error for file, error in verdicts if error}


def _open_source(source: Path | bytes, cleanup: ExitStack) -> Payload:
    if isinstance(source, bytes):
        view = memoryview(source)
        return Payload(lambda offset, size: view[offset : offset + size], 0, len(source))
    with translating(source):
        info = source.stat()
        if not (stat.S_ISREG(info.st_mode) or stat.S_ISDIR(info.st_mode)):
            raise UsageError(f"{source} is a pipe or a device, not a regular file.")
        if info.st_size <= MAX_READ_BYTES:
            return _open_source(source.read_bytes(), cleanup)
        file = cleanup.enter_context(source.open("rb", buffering=0))

    def read(offset: int, size_bytes: int) -> bytes:
        with translating(source):
            data = os.pread(file.fileno(), size_bytes, offset)
        if len(data) < size_bytes:
            raise FileChanged(f"{source} was cut short while it was being stored.")
        return data

    return Payload(read, 0, info.st_size)


# Out, and within


def plan_downloads(link: Link, files: Iterable[tuple[str, str]]) -> Iterator[list[_Download]]:
    """Small files are bundled by the node that they are read from. Any other file goes alone."""
    for batch in batches(files):
        located = link.locate([path for path, _ in batch], max_blocks=1)
        by_node: dict[str, list[_Download]] = defaultdict(list)
        for (path, target), file in zip(batch, located, strict=True):
            if isinstance(file, LocatedFile) and _is_small(file):
                node = file.blocks[0].nodes[0].id if file.blocks else ""
                by_node[node].append(_Download(path, target, file.blocks))
            else:
                yield [_Download(path, target, None)]
        for downloads in by_node.values():
            yield from _bundles(downloads, lambda download: download.size_bytes, MAX_READ_BYTES)


def _is_small(file: LocatedFile) -> bool:
    readable_bytes = sum(block.size_bytes for block in file.blocks if block.nodes)
    return not file.entry.is_folder and readable_bytes == file.entry.size_bytes <= MAX_READ_BYTES


def _fetch_together(link: Link, downloads: list[_Download]) -> Sequence[Data]:
    """Return all the files' bytes, or none. A reader of each file then finds out what is wrong."""
    blocks = [block for download in downloads for block in download.blocks or ()]
    if not blocks:
        return [b"" for download in downloads if download.blocks is not None]
    if link.datanodes.is_avoided(blocks[0].nodes[0].id):
        return []
    ranges = [Range(block.id, block.size_bytes, 0, block.size_bytes) for block in blocks]
    try:
        return link.datanodes.read(blocks[0].nodes[0], ranges)
    except HowdahError:
        return []


def get_bundle(link: Link, downloads: list[_Download], step: Progress) -> Errors:
    errors: Errors = {}
    fetched = _fetch_together(link, downloads)
    for index, (path, target, _) in enumerate(downloads):
        with noting_failure(errors, path):
            if fetched:
                _save([fetched[index]], Path(target), step)
            else:
                with FileReader(link, path) as reader:
                    _save(iter(reader.next_piece, b""), Path(target), step)
    return errors


def copy_bundle(link: Link, mode: WriteMode, downloads: list[_Download], step: Progress) -> Errors:
    if fetched := _fetch_together(link, downloads):
        uploads = [(bytes(data), d.target) for data, d in zip(fetched, downloads, strict=True)]
        return put_bundle(link, mode, Layout(), uploads, step)
    errors: Errors = {}
    for path, target, _ in downloads:
        with (
            noting_failure(errors, target),
            FileReader(link, path) as reader,
            FileWriter(Lease.of_file(link, target, mode, Layout()), target) as writer,
        ):
            for piece in iter(reader.next_piece, b""):
                step(writer.write(piece))
    return errors


def _save(pieces: Iterable[Data], target: Path, step: Progress) -> None:
    with translating(target):
        replaces = target.is_file()
        is_special = target.exists() and not replaces  # A device must not be replaced.
        partial = target if is_special else target.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            with partial.open("wb") as file:
                if replaces:
                    os.fchmod(file.fileno(), target.stat().st_mode & 0o777)
                for piece in pieces:
                    file.write(piece)
                    step(len(piece))
                if replaces:  # Or a power cut could leave neither the old bytes nor the new.
                    file.flush()
                    sync(file.fileno())
            if not is_special:
                partial.replace(target)
        except BaseException:
            if not is_special:
                partial.unlink(missing_ok=True)
            raise
