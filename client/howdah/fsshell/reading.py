"""The commands that print or join files' bytes: -cat, -text, -head, -tail and -getmerge."""

import sys
import time
from typing import BinaryIO, cast

from howdah.fsshell.command import Flags, command, whole_number
from howdah.fsshell.progress import progress_bar
from howdah.fsshell.remote import RemoteFiles
from howdah.fsshell.shell import Item, Shell
from howdah_common.errors import FileChanged, IsAFolder, PathNotFound, UsageError
from howdah_common.fs.copying import pump
from howdah_common.fs.globs import is_hidden

GZIP_MAGIC = b"\x1f\x8b"
# Hadoop's -text may decode these, so a script would take their raw bytes for the records.
UNDECODED_ENDINGS = (".lzo", ".lzo_deflate")
PEEK_BYTES = 1024
FOLLOW_EVERY_MS = 1000


@command("cat", "[-ignoreCrc] PATH...", example="'counts/part-*'")
def cat(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Print files as they are."""

    def show(item: Item) -> None:
        with item.open() as reader:
            pump(reader, sys.stdout.buffer.write)

    shell.each(paths, show)


@command("text", "[-ignoreCrc] PATH...", example="'logs/*.gz'")
def text(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Like -cat, but decompress gzip under any name, and .bz2, .xz, .zst, .lz4, .snappy and
    .deflate. Print a SequenceFile's pairs as lines, and the records of Avro and ORC as JSON.
    """
    from howdah_engine.formats.as_text import text_of
    from howdah_engine.formats.compression import Decompressed, compression_of

    def show(item: Item) -> None:
        with item.open() as stored:
            start = stored.read(4)
            stored.seek(0)
            if start and item.path.endswith(UNDECODED_ENDINGS):
                raise UsageError("-text does not decode LZO. Use -cat")
            if lines := text_of(stored, item.shown, item.entry.size_bytes):
                sys.stdout.buffer.writelines(lines)
                return
            compression = "gzip" if start.startswith(GZIP_MAGIC) else compression_of(item.path)
            plain = (
                Decompressed(stored, item.shown, compression) if start and compression else stored
            )
            pump(cast(BinaryIO, plain), sys.stdout.buffer.write)

    shell.each(paths, show)


@command("head", "PATH", example="counts/part-00000")
def head(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Print a file's first kilobyte."""

    def show(item: Item) -> None:
        with item.open() as reader:
            sys.stdout.buffer.write(reader.read(PEEK_BYTES))

    shell.each(paths, show)


@command("tail", "[-f] [-s MILLISECONDS] PATH", example="-f logs/today")
def tail(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Print a file's last kilobyte. -f goes on to print what is appended, looking every -s."""
    pause_s = whole_number(flags.get("s", str(FOLLOW_EVERY_MS)), "-s", 1, 86_400_000) / 1000

    def show_from(item: Item, offset: int) -> int:
        with item.open() as reader:
            reader.seek(offset)
            pump(reader, sys.stdout.buffer.write)
            sys.stdout.buffer.flush()
            return reader.tell()

    def show(item: Item) -> None:
        if "f" in flags and isinstance(item.volume, RemoteFiles):
            raise UsageError("An object never grows, so -f has nothing to follow")
        offset = show_from(item, max(item.entry.size_bytes - PEEK_BYTES, 0))
        file_id = item.entry.file_id
        while "f" in flags:
            time.sleep(pause_s)
            if not (now := item.find()):
                raise PathNotFound
            if now.file_id != file_id or now.size_bytes < offset:  # It is a new file.
                file_id, offset = now.file_id, 0
            if now.size_bytes > offset:
                offset = show_from(item, offset)

    shell.each(paths, show)


@command("getmerge", "[-nl] [-skip-empty-file] SOURCE... LOCAL", example="counts counts.txt")
def getmerge(shell: Shell, flags: Flags, paths: list[str]) -> None:
    """Join files, and the files of directories in name order, into one local file, which it
    replaces. -nl adds a line end after each, and -skip-empty-file leaves out empty ones.
    """
    files = []

    def add(top: Item) -> None:
        items = list(top.children()) if top.entry.is_folder else [top]
        visible = [item for item in items if not is_hidden(item.name)]
        if visible and all(item.entry.is_folder for item in visible):
            raise UsageError(f"Holds only directories. To merge their files, give '{top.shown}/*'")
        for item in items:
            if item.entry.is_folder:
                shell.warn(f"`{item.shown}': Is a directory, and is left out")
            elif item.entry.size_bytes or "skip-empty-file" not in flags:
                files.append(item)

    shell.each(paths[:-1], add)
    if shell.exit_code:  # A merge that lacks a part must not pass for the whole.
        return
    target = shell.place("/dev/stdout" if paths[-1] == "-" else paths[-1], local=True)
    with shell.about(target.shown):
        if (present := target.find()) and present.is_folder:
            raise IsAFolder
        with (
            target.volume.create(target.path, overwrite=True) as writer,
            progress_bar(shell, target.name, sum(f.entry.size_bytes for f in files)) as advance,
        ):
            for file in files:
                try:
                    reader = file.open()
                except PathNotFound:
                    raise FileChanged(f"{file.shown} was removed during the merge") from None
                with reader:
                    pump(reader, writer.write, advance)
                writer.write(b"\n" if "nl" in flags else b"")
