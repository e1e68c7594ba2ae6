"""Answers in the JSON of WebHDFS. Clients choose their own errors by Java's class names."""

import json
from typing import Any
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import Response

from howdah_blockstore import errors as store_errors
from howdah_blockstore.client_protocol import DataNodeRef, Entry, LocatedBlock
from howdah_common import errors

Json = dict[str, Any]

_FS = "org.apache.hadoop.fs"
_HDFS = "org.apache.hadoop.hdfs"
_EXCEPTIONS: dict[type, tuple[int, str]] = {
    errors.UsageError: (400, "java.lang.IllegalArgumentException"),
    errors.Unauthorized: (401, "java.lang.SecurityException"),
    errors.Forbidden: (403, "org.apache.hadoop.security.AccessControlException"),
    errors.PathNotFound: (404, "java.io.FileNotFoundException"),
    errors.PathExists: (403, f"{_FS}.FileAlreadyExistsException"),
    errors.NotAFolder: (403, f"{_FS}.ParentNotDirectoryException"),
    errors.IsAFolder: (403, f"{_FS}.PathIsDirectoryException"),
    errors.FolderNotEmpty: (403, f"{_FS}.PathIsNotEmptyDirectoryException"),
    store_errors.FileBusy: (403, f"{_HDFS}.protocol.AlreadyBeingCreatedException"),
    store_errors.SafeMode: (403, f"{_HDFS}.server.namenode.SafeModeException"),
    errors.HowdahError: (403, "java.io.IOException"),
}


def json_reply(content: Json | None, status: int = 200) -> Response:
    if content is None:
        return Response(status_code=status)
    return Response(json.dumps(content), status, media_type="application/json")


def remote_exception(error: errors.HowdahError) -> Response:
    status, java_class = next(
        _EXCEPTIONS[kind] for kind in type(error).__mro__ if kind in _EXCEPTIONS
    )
    fields = {
        "exception": java_class.rpartition(".")[2],
        "javaClassName": java_class,
        "message": str(error),
    }
    response = json_reply({"RemoteException": fields}, status)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def fit_for_client(request: Request, response: Response) -> Response:
    """Hadoop's Java client takes JSON with no Content-Type, and its 3.5.0 build takes no other.

    That build, which PySpark ships, lacks the class with which it would parse the header.
    """
    is_java = request.headers.get("user-agent", "").startswith("Java/")
    asks_for_json = "json" in request.headers.get("accept", "")
    if is_java and not asks_for_json and response.media_type == "application/json":
        del response.headers["content-type"]
    return response


def file_status(entry: Entry, suffix: str = "") -> Json:
    return {
        "pathSuffix": suffix,
        "type": "DIRECTORY" if entry.is_folder else "FILE",
        "length": entry.size_bytes,
        "owner": entry.owner,
        "group": entry.group,
        "permission": f"{entry.permission:o}",
        "accessTime": entry.accessed_ms,
        "modificationTime": entry.modified_ms,
        "blockSize": entry.block_bytes,
        "replication": entry.replication,
        "fileId": entry.file_id,
    }


def located_block(block: LocatedBlock) -> Json:
    nodes = block.nodes or block.damaged
    return {
        "startOffset": block.offset,
        "block": {
            "blockPoolId": "howdah",
            "blockId": block.id,
            "numBytes": block.size_bytes,
            "generationStamp": 1,  # A block never changes.
        },
        "isCorrupt": not block.nodes,
        "locations": list(map(_datanode_info, nodes)),
        "storageTypes": ["DISK"] * len(nodes),
        "cachedLocations": [],
    }


def _datanode_info(node: DataNodeRef) -> Json:
    url = urlsplit(node.url)
    return {
        **dict.fromkeys(("ipAddr", "hostName"), url.hostname),
        **dict.fromkeys(("xferPort", "infoPort", "ipcPort"), url.port),
        "name": url.netloc,
        "storageID": node.id,
        "networkLocation": node.rack,
    }
