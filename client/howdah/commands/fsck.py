"""`howdah fsck`: the health of files and their blocks, as the NameNode knows it."""

from dataclasses import dataclass, field
from itertools import count, groupby
from urllib.parse import urlsplit

from howdah.hadoop_cli.tool import hadoop_command, open_store, print_warning
from howdah_blockstore.client import StoreClient
from howdah_blockstore.client_protocol import LocatedBlock, LocatedFile, Report
from howdah_common.conf.properties import Conf
from howdah_common.errors import Conflict, FileChanged, UsageError
from howdah_common.fs.copying import CHUNK_BYTES

LOST_AND_FOUND = "/lost+found"

HELP = f"""\
Usage: howdah fsck [PATH] [-files [-blocks [-locations | -racks]]] [-openforwrite]
                   [-list-corruptfileblocks] [-move] [-delete]

Check the files at or below PATH, by default /. The exit status is 0 if each block has a good
replica, and 1 if not, or if PATH is missing.

  -files                   List every file.
  -blocks                  With each file, its blocks.
  -locations, -racks       With each block, its DataNodes, or their places in the racks.
  -openforwrite            List the files that writers hold.
  -list-corruptfileblocks  List only the blocks with no good replica, and their files.
  -move                    Copy what can be read of each corrupt file to {LOST_AND_FOUND}.
  -delete                  Delete corrupt files for good. It is refused while a DataNode is down,
                           until that node is back or decommissioned.

  howdah fsck /user/ada -files -blocks -locations"""

_FLAGS = {"-files", "-blocks", "-locations", "-racks", "-openforwrite", "-move", "-delete"}
_LIST_CORRUPT = "-list-corruptfileblocks"


@dataclass
class _Totals:
    folders: int = 0
    files: int = 0
    size_bytes: int = 0
    blocks: int = 0
    replicas: int = 0
    wanted_replicas: int = 0
    missing_replicas: int = 0
    over_replicated: int = 0
    under_replicated: int = 0
    lost_blocks: int = 0
    lost_bytes: int = 0
    corrupt_files: list[str] = field(default_factory=list)

    def add(self, file: LocatedFile) -> None:
        entry = file.entry
        self.folders += entry.is_folder
        self.files += not entry.is_folder
        self.size_bytes += entry.size_bytes
        for block in file.blocks:
            self.blocks += 1
            self.replicas += block.replicas
            self.wanted_replicas += entry.replication
            self.over_replicated += block.replicas > entry.replication
            if not block.nodes:
                self.lost_blocks += 1
                self.lost_bytes += block.size_bytes
            elif block.replicas < entry.replication:
                self.under_replicated += 1
                self.missing_replicas += entry.replication - block.replicas
        if _lost_blocks(file):
            self.corrupt_files.append(entry.path)


@hadoop_command("fsck", HELP)
def main(conf: Conf, words: list[str]) -> int:
    flags = {word for word in words if word.startswith("-")}
    paths = [word for word in words if word not in flags]
    if unknown := flags - _FLAGS - {_LIST_CORRUPT}:
        raise UsageError(f"Illegal option {min(unknown)}")
    if len(paths) > 1:
        raise UsageError("Give one path")
    with open_store(conf, print_warning) as store:
        path = store.absolute(paths[0] if paths else "/")
        if not store.find(path):
            print(f"Path '{path}' does not exist")
            return 1
        report = store.report()
        if report.safe_mode:
            if flags & {"-move", "-delete"}:
                raise Conflict(f"-move and -delete wait until safe mode ends. {report.safe_mode}")
            print_warning(report.safe_mode)
        if _LIST_CORRUPT in flags:
            return _list_corrupt(store, path)
        totals = _Totals()
        for file in store.fsck(path):
            totals.add(file)
            _print_file(file, flags)
        for held in store.open_files(path) if "-openforwrite" in flags else ():
            print(f"{held} OPENFORWRITE")
        for corrupt in totals.corrupt_files if flags & {"-move", "-delete"} else ():
            _clear_up(store, corrupt, flags)
        _print_summary(path, totals, report)
        return 1 if totals.corrupt_files else 0


def _lost_blocks(file: LocatedFile) -> list[LocatedBlock]:
    return [block for block in file.blocks if not block.nodes]


def _list_corrupt(store: StoreClient, path: str) -> int:
    files = 0
    for file in filter(_lost_blocks, store.fsck(path)):
        if not files:
            print(f"The list of corrupt files under path '{path}' are:")
        files += 1
        for block in _lost_blocks(file):
            print(f"blk_{block.id}\t{file.entry.path}")
    print(f"The filesystem under path '{path}' has {files} CORRUPT files")
    return 1 if files else 0


def _print_file(file: LocatedFile, flags: set[str]) -> None:
    entry = file.entry
    problems = []
    for block in file.blocks:
        if not block.nodes:
            kind = "CORRUPT" if block.damaged else "MISSING"
            problems.append(f"{kind} block blk_{block.id} of {block.size_bytes} B")
        elif block.replicas < entry.replication:
            problems.append(
                f"Under replicated blk_{block.id}. Target Replicas is {entry.replication} but "
                f"found {block.replicas} replica(s)."
            )
    if "-files" in flags and entry.is_folder:
        print(f"{entry.path} <dir>")
    elif "-files" in flags:
        verdict = "" if problems else "  OK"
        print(f"{entry.path} {entry.size_bytes} bytes, {len(file.blocks)} block(s):{verdict}")
    for problem in problems:
        print(f"{entry.path}: {problem}")
    for index, block in enumerate(file.blocks if {"-files", "-blocks"} <= flags else ()):
        line = f"{index}. blk_{block.id} len={block.size_bytes} repl={block.replicas}"
        if flags & {"-locations", "-racks"}:
            places = (
                (f"{node.rack}/" if "-racks" in flags else "") + urlsplit(node.url).netloc
                for node in block.nodes
            )
            line += f" [{', '.join(places)}]"
        print(line)


def _clear_up(store: StoreClient, path: str, flags: set[str]) -> None:
    [file] = store.locate([path], wait=True)  # A DataNode may have returned since the check.
    if not _lost_blocks(file):
        return
    if "-move" in flags:
        print(f"{path}: its readable blocks are copied to {_salvage(store, file)}")
    if "-delete" in flags:
        try:
            store.delete_corrupt(file)
            print(f"{path}: deleted")
        except FileChanged as error:
            print(f"{path}: kept. {error}")


def _salvage(store: StoreClient, file: LocatedFile) -> str:
    """Each run of readable blocks becomes a file that is named for its offset, in a new folder.

    What an earlier run saved under the same path may be the only copy, so it is never replaced.
    """
    first = LOST_AND_FOUND + file.entry.path
    folders = (f"{first}.{number}" if number else first for number in count())
    folder = next(folder for folder in folders if not store.find(folder))
    store.make_folders(folder)
    runs = (list(run) for good, run in groupby(file.blocks, lambda b: bool(b.nodes)) if good)
    with store.open(file.entry.path, file.entry.version) as reader:
        for run in runs:
            reader.seek(run[0].offset)
            left_bytes = sum(block.size_bytes for block in run)
            with store.create(f"{folder}/{run[0].offset}") as writer:
                while left_bytes:
                    left_bytes -= writer.write(reader.read(min(left_bytes, CHUNK_BYTES)))
    return folder


def _print_summary(path: str, totals: _Totals, report: Report) -> None:
    def share(count: int, of: int = totals.blocks) -> str:
        return f"{count} ({100 * count / (of or 1):.1f} %)"

    nodes = [node for node in report.nodes if node.state != "dead"]
    status = "CORRUPT" if totals.corrupt_files else "HEALTHY"
    average_bytes = totals.size_bytes // (totals.blocks or 1)
    lines = {
        "Total size": f"{totals.size_bytes} B",
        "Total dirs": totals.folders,
        "Total files": totals.files,
        "Total blocks (validated)": f"{totals.blocks} (avg. block size {average_bytes} B)",
        "Minimally replicated blocks": share(totals.blocks - totals.lost_blocks),
        "Over-replicated blocks": share(totals.over_replicated),
        "Under-replicated blocks": share(totals.under_replicated),
        "Default replication factor": report.default_replication,
        "Average block replication": round(totals.replicas / (totals.blocks or 1), 2),
        "Corrupt blocks": totals.lost_blocks,
        "Missing replicas": share(totals.missing_replicas, totals.wanted_replicas),
        "Number of data-nodes": len(nodes),
        "Number of racks": len({node.rack for node in nodes}),
    }
    if totals.corrupt_files:
        lines |= {
            "CORRUPT FILES": len(totals.corrupt_files),
            "MISSING SIZE": f"{totals.lost_bytes} B",
        }
    print(f"Status: {status}")
    for label, value in lines.items():
        print(f" {label}:\t{value}")
    dead = [node.name for node in report.nodes if node.state == "dead"]
    if dead and totals.corrupt_files:
        print(f"These DataNodes are down, and may hold the missing blocks: {', '.join(dead)}")
    print(f"\nThe filesystem under path '{path}' is {status}")
