"""The operations that the NameNode answers in one step. They block, so each runs in a thread."""

import math
import posixpath
from collections.abc import Callable
from urllib.parse import urlsplit

from howdah_blockstore.checksums import CHUNK_BYTES
from howdah_blockstore.client import StoreClient
from howdah_blockstore.client_protocol import MAX_REPLICATION, Entry, LocatedBlock
from howdah_blockstore.webhdfs.query import LONG_MAX, Query, checked_path, invalid
from howdah_blockstore.webhdfs.replies import Json, file_status, located_block
from howdah_common.errors import FolderNotEmpty, IsAFolder, NotAFolder, PathExists, PathNotFound
from howdah_common.fs.filesystem import is_within
from howdah_common.users import home_folder

Operation = Callable[[StoreClient, Query], Json | None]


def existing(store: StoreClient, path: str) -> Entry:
    if entry := store.find(path):
        return entry
    raise PathNotFound(f"File does not exist: {path}")  # Luigi matches these words.


def not_a_file(path: str) -> PathNotFound:
    return PathNotFound(f"Path is not a file: {path}")  # Hadoop takes a folder for a missing file.


def existing_file(store: StoreClient, path: str) -> Entry:
    if (entry := existing(store, path)).is_folder:
        raise not_a_file(path)
    return entry


def blocks_in_range(store: StoreClient, query: Query) -> list[LocatedBlock]:
    start, length = query.number("offset") or 0, query.number("length")
    end = LONG_MAX if length is None else start + length
    [file] = store.locate([query.path], wait=True)
    return [b for b in file.blocks if max(start, b.offset) < min(end, b.offset + b.size_bytes)]


def _get_file_status(store: StoreClient, query: Query) -> Json:
    return {"FileStatus": file_status(existing(store, query.path))}


def _listed(store: StoreClient, path: str) -> Entry:
    if entry := store.find(path):
        return entry
    raise PathNotFound(f"File {path} does not exist.")  # HdfsCLI matches these words.


def _statuses(top: Entry, entries: list[Entry]) -> Json:
    statuses = [file_status(entry, entry.name if top.is_folder else "") for entry in entries]
    return {"FileStatuses": {"FileStatus": statuses}}


def _list_status(store: StoreClient, query: Query) -> Json:
    top = _listed(store, query.path)
    return _statuses(top, list(store.children(top.path)) if top.is_folder else [top])


def _list_status_batch(store: StoreClient, query: Query) -> Json:
    top = _listed(store, query.path)
    entries, more = [top], False
    if top.is_folder:
        page = store.list_page(top.path, query.parameters.get("startafter", ""))
        entries, more = page.entries, page.more
    # Counting the rest would make each page cost as much as the whole. Clients compare it with 0.
    listing = {"partialListing": _statuses(top, entries), "remainingEntries": int(more)}
    return {"DirectoryListing": listing}


def _get_block_locations(store: StoreClient, query: Query) -> Json:
    existing_file(store, query.path)
    locations = []
    for block in blocks_in_range(store, query):
        nodes = block.nodes or block.damaged
        names = [urlsplit(node.url).netloc for node in nodes]
        locations.append(
            {
                "offset": block.offset,
                "length": block.size_bytes,
                "hosts": [urlsplit(node.url).hostname for node in nodes],
                "names": names,
                "topologyPaths": [f"{n.rack}/{name}" for n, name in zip(nodes, names, strict=True)],
                "cachedHosts": [],
                "storageTypes": ["DISK"] * len(nodes),
                "corrupt": not block.nodes,
            }
        )
    return {"BlockLocations": {"BlockLocation": locations}}


def _get_located_blocks(store: StoreClient, query: Query) -> Json:
    """Hadoop's client before 3.4 asks in this way, which the protocol's manual leaves out."""
    entry = existing_file(store, query.path)
    located = {
        "fileLength": entry.size_bytes,
        "isUnderConstruction": False,
        "locatedBlocks": list(map(located_block, blocks_in_range(store, query))),
        "lastLocatedBlock": None,
        "isLastBlockComplete": True,
    }
    return {"LocatedBlocks": located}


def _get_server_defaults(store: StoreClient, query: Query) -> Json:
    report = store.report()
    defaults = {
        "blockSize": report.block_bytes,
        "replication": report.default_replication,
        "trashInterval": math.ceil(report.trash_minutes),
        "bytesPerChecksum": CHUNK_BYTES,
        "checksumType": 2,  # Hadoop's number for CRC32C.
        "writePacketSize": 64 << 10,
        "fileBufferSize": 4096,
        "encryptDataTransfer": False,
        "keyProviderUri": "",
        "defaultStoragePolicyId": 7,  # Hadoop's number for plain disks.
    }
    return {"FsServerDefaults": defaults}


def _get_quota_usage(store: StoreClient, query: Query) -> Json:
    summary = _get_content_summary(store, query)["ContentSummary"]
    usage = {name: summary[name] for name in ("quota", "spaceQuota", "spaceConsumed")}
    count = summary["directoryCount"] + summary["fileCount"]
    return {"QuotaUsage": {**usage, "fileAndDirectoryCount": count, "typeQuota": {}}}


def _get_content_summary(store: StoreClient, query: Query) -> Json:
    summary = store.summary(existing(store, query.path).path)
    return {
        "ContentSummary": {
            "directoryCount": summary.folders,
            "fileCount": summary.files,
            "length": summary.size_bytes,
            "spaceConsumed": summary.replicated_bytes,
            "quota": -1,
            "spaceQuota": -1,
        }
    }


def _get_status(store: StoreClient, query: Query) -> Json:
    report = store.report()
    space = {"capacity": report.capacity_bytes, "used": report.used_bytes}
    return {"FsStatus": {**space, "remaining": report.free_bytes}}


def _check_access(store: StoreClient, query: Query) -> None:
    existing(store, query.path)


def _mkdirs(store: StoreClient, query: Query) -> Json:
    store.make_folders(query.path, permission=query.permission(0o755))
    return {"boolean": True}


def _rename(store: StoreClient, query: Query) -> Json | None:
    source, target = query.path, checked_path(query.text("destination"))
    if "renameoptions" in query.parameters:
        existing(store, source)
        store.rename(source, target, overwrite="overwrite" in query.words("renameoptions"))
        return None
    if source == "/" or not store.find(source):
        return {"boolean": False}
    if (present := store.find(target)) and present.is_folder:
        target = posixpath.join(target, posixpath.basename(source))
    if is_within(target, source):
        return {"boolean": target == source}
    try:
        store.rename(source, target)
    except (PathNotFound, PathExists, NotAFolder, IsAFolder, FolderNotEmpty):
        return {"boolean": False}
    return {"boolean": True}


def _delete(store: StoreClient, query: Query) -> Json:
    recursive = query.flag("recursive")
    if query.path == "/":
        return {"boolean": False}
    try:
        store.delete(query.path, recursive=recursive)
    except (PathNotFound, NotAFolder):
        return {"boolean": False}
    return {"boolean": True}


def _set_replication(store: StoreClient, query: Query) -> Json:
    replication = query.number("replication", 1, MAX_REPLICATION)
    if not (entry := store.find(query.path)) or entry.is_folder:
        return {"boolean": False}
    store.set_attributes(query.path, replication=replication or store.report().default_replication)
    return {"boolean": True}


def _set_permission(store: StoreClient, query: Query) -> None:
    store.set_attributes(existing(store, query.path).path, permission=query.permission(0o755))


def _set_owner(store: StoreClient, query: Query) -> None:
    owner, group = query.parameters.get("owner"), query.parameters.get("group")
    if not owner and not group:
        raise invalid("owner", "SETOWNER needs an owner or a group.")
    store.set_attributes(existing(store, query.path).path, owner=owner, group=group)


def _set_times(store: StoreClient, query: Query) -> None:
    times = (query.number(name, least=-1) for name in ("modificationtime", "accesstime"))
    modified_ms, accessed_ms = (None if time_ms == -1 else time_ms for time_ms in times)
    path = existing(store, query.path).path
    store.set_attributes(path, modified_ms=modified_ms, accessed_ms=accessed_ms)


def _truncate(store: StoreClient, query: Query) -> Json:
    if (size_bytes := query.number("newlength")) is None:
        raise invalid("newlength", "TRUNCATE needs it.")
    store.truncate(existing_file(store, query.path).path, size_bytes)
    return {"boolean": True}


def _concat(store: StoreClient, query: Query) -> None:
    sources = [checked_path(source) for source in query.text("sources").split(",")]
    store.concat(existing_file(store, query.path).path, sources)


OPERATIONS: dict[tuple[str, str], Operation] = {
    ("GET", "GETFILESTATUS"): _get_file_status,
    ("GET", "LISTSTATUS"): _list_status,
    ("GET", "LISTSTATUS_BATCH"): _list_status_batch,
    ("GET", "GETFILEBLOCKLOCATIONS"): _get_block_locations,
    ("GET", "GETCONTENTSUMMARY"): _get_content_summary,
    ("GET", "GET_BLOCK_LOCATIONS"): _get_located_blocks,
    ("GET", "GETFILELINKSTATUS"): _get_file_status,  # The store has no links.
    ("GET", "GETQUOTAUSAGE"): _get_quota_usage,
    ("GET", "GETSERVERDEFAULTS"): _get_server_defaults,
    ("GET", "GETSTATUS"): _get_status,
    ("GET", "CHECKACCESS"): _check_access,
    ("GET", "GETHOMEDIRECTORY"): lambda store, _: {"Path": home_folder(store.user)},
    ("GET", "GETTRASHROOT"): lambda store, _: {"Path": store.trash_folder},
    ("PUT", "MKDIRS"): _mkdirs,
    ("PUT", "RENAME"): _rename,
    ("PUT", "SETREPLICATION"): _set_replication,
    ("PUT", "SETPERMISSION"): _set_permission,
    ("PUT", "SETOWNER"): _set_owner,
    ("PUT", "SETTIMES"): _set_times,
    ("POST", "TRUNCATE"): _truncate,
    ("POST", "CONCAT"): _concat,
    ("DELETE", "DELETE"): _delete,
}
