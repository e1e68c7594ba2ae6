"""S3, and the stores that speak its protocol. Credentials and the endpoint are botocore's own."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any, BinaryIO, NamedTuple, cast

from howdah_common.errors import FileChanged, PathExists, PathNotFound, StorageError
from howdah_common.fs.filesystem import Span
from howdah_common.fs.urls import split_root
from howdah_common.stores.objects import ObjectStore, StoredObject, etag_in, version_of
from howdah_common.stores.s3_requests import ConditionFailed, Requests
from howdah_common.stores.uploading import NewObject

PAGE_KEYS = 1000
MAX_KEY_BYTES = 1024
_TAG = "howdah-tag"


class OpenUpload(NamedTuple):
    path: str
    upload_id: str
    started_ns: int


class S3(ObjectStore):
    scheme = "s3"

    def __init__(self) -> None:
        super().__init__()
        self._requests = Requests()

    def head(self, path: str) -> StoredObject | None:
        if _is_too_long(path):
            return None
        try:
            return _described(path, self._call("read", path, "head_object"))
        except PathNotFound:
            return None

    def objects(
        self, folder: str, deep: bool = True, limit: int | None = None
    ) -> Iterator[StoredObject]:
        if _is_too_long(f"{folder}/"):
            return
        root, query = split_root(folder)[0], _below(folder)
        query |= {"MaxKeys": min(limit or PAGE_KEYS, PAGE_KEYS)} | ({} if deep else _SHALLOW)
        while True:
            page = self._list(folder, "list_objects_v2", query)
            found = [
                StoredObject(
                    f"{root}/{item['Key']}",
                    item["Size"],
                    version_of(item["Size"], item.get("ETag", "").strip('"')),
                    _ns(item["LastModified"]),
                )
                for item in page.get("Contents", ())
            ]
            inner = (item["Prefix"] for item in page.get("CommonPrefixes", ()))
            found += (StoredObject(f"{root}/{prefix}", 0, "", 0) for prefix in inner)
            yield from found
            limit = None if limit is None else limit - len(found)
            if not page["IsTruncated"] or (limit is not None and limit <= 0):
                return
            query["ContinuationToken"] = page["NextContinuationToken"]

    def fetch(self, span: Span) -> bytes:
        def request(client: Any) -> bytes:
            reply = client.get_object(
                **_named(span.path), Range=f"bytes={span.start}-{span.end - 1}", IfMatch=etag
            )
            with reply["Body"] as body:
                if reply.get("ETag", etag).strip('"') != etag.strip('"'):  # It ignored If-Match.
                    raise ConditionFailed
                if reply["ContentLength"] != span.end - span.start:
                    raise self._requests.not_s3("read", span.path)
                return cast(bytes, body.read())

        etag = f'"{etag_in(span.version)}"'
        try:
            return self._requests.send("read", span.path, request)
        except (ConditionFailed, PathNotFound):
            raise FileChanged(f"{span.path} changed while the job ran. Run it again.") from None

    def get(self, path: str) -> tuple[bytes, StoredObject]:
        def request(client: Any) -> tuple[bytes, StoredObject]:
            reply = client.get_object(**_named(path))
            return reply["Body"].read(), _described(path, reply)

        return self._requests.send("read", path, request)

    def put(self, path: str, data: bytes, *, new: bool = False, version: str | None = None) -> str:
        condition = {"IfMatch": f'"{etag_in(version)}"'} if version else _NEW if new else {}
        tries = 0

        def request(client: Any) -> Any:
            nonlocal tries
            tries += 1
            return client.put_object(**_named(path), Body=data, **condition)

        try:
            reply = self._requests.send("write", path, request)
        except (ConditionFailed, PathNotFound):
            with suppress(PathNotFound):
                if tries > 1 and (found := self.get(path))[0] == data:
                    return found[1].version
            if version:
                raise FileChanged(f"{path} was changed by another program.") from None
            raise PathExists(f"{path}: File exists") from None
        return version_of(len(data), reply["ETag"].strip('"'))

    def copy(self, source: str, target: str) -> None:
        """S3 copies at most 5 GiB in this way."""
        self._call("write", target, "copy_object", CopySource=_named(source))

    def delete_all(self, paths: Iterable[str]) -> None:
        self._delete((path, {}) for path in paths)

    def delete_versions(self, versions: Mapping[str, str]) -> None:
        """Some stores ignore the condition."""
        self._delete((path, {"ETag": f'"{etag_in(v)}"'}) for path, v in versions.items())

    def _delete(self, targets: Iterator[tuple[str, dict[str, str]]]) -> None:
        """Each target is a path and a condition. All lie in one bucket."""

        def request(batch: list[tuple[str, dict[str, str]]], client: Any) -> None:
            root = split_root(batch[0][0])[0]
            keys = [{"Key": _named(path)["Key"], **condition} for path, condition in batch]
            reply = client.delete_objects(
                Bucket=_named(root)["Bucket"], Delete={"Objects": keys, "Quiet": True}
            )
            for error in reply.get("Errors", ()):
                if error["Code"] not in ("NoSuchKey", "PreconditionFailed"):
                    raise self._requests.refusal(
                        "delete", f"{root}/{error['Key']}", 0, error["Code"]
                    )

        while batch := list(islice(targets, PAGE_KEYS)):
            self._requests.send("delete", batch[0][0], partial(request, batch))

    def create(self, path: str, overwrite: bool = False) -> BinaryIO:
        """A name that is taken shows only when the writer is closed."""
        return cast(BinaryIO, NewObject(self, path, overwrite))

    def start_upload(self, path: str, tag: str = "") -> str:
        """Open a multipart upload, and return its id. A lost reply leaves another one open."""
        reply = self._call("write", path, "create_multipart_upload", Metadata={_TAG: tag or "-"})
        return cast(str, reply["UploadId"])

    def upload_part(self, path: str, upload_id: str, number: int, data: bytes | bytearray) -> str:
        """Return the part's ETag. Parts count from 1, and all but the last have 5 MiB or more."""
        try:
            reply = self._call(
                "write", path, "upload_part", UploadId=upload_id, PartNumber=number, Body=data
            )
        except PathNotFound:
            raise StorageError(f"The upload to {path} was cancelled by another program.") from None
        return cast(str, reply["ETag"])

    def complete_upload(
        self, path: str, upload_id: str, etags: Sequence[str], *, new: bool = False
    ) -> None:
        """Make the object appear. If `new`, an existing one raises `PathExists`.

        An upload that is no longer open may raise `PathNotFound`, also when it was this call that
        completed it. The tag that `head` gives then tells whose the object is.
        """
        parts = [{"PartNumber": number, "ETag": etag} for number, etag in enumerate(etags, 1)]
        fields = {"UploadId": upload_id, "MultipartUpload": {"Parts": parts}}
        try:
            self._call("write", path, "complete_multipart_upload", **fields, **_NEW if new else {})
        except ConditionFailed:
            raise PathExists(f"{path}: File exists") from None

    def abort_upload(self, path: str, upload_id: str) -> None:
        """Discard an upload's parts, if it is still open."""
        with suppress(PathNotFound):
            self._call("cancel the upload to", path, "abort_multipart_upload", UploadId=upload_id)

    def uploaded_parts(self, path: str, upload_id: str) -> list[int] | None:
        """The sizes of an upload's parts, if it is still open."""
        sizes: list[int] = []
        query: dict[str, Any] = {"UploadId": upload_id}
        with suppress(PathNotFound):
            while True:
                page = self._call("list the upload to", path, "list_parts", **query)
                sizes += (part["Size"] for part in page.get("Parts", ()))
                if not page.get("IsTruncated"):
                    return sizes
                query["PartNumberMarker"] = page["NextPartNumberMarker"]
        return None

    def uploads(self, folder: str) -> Iterator[OpenUpload]:
        """The open uploads below `folder`."""
        root, query = split_root(folder)[0], _below(folder)
        while True:
            page = self._list(folder, "list_multipart_uploads", query)
            for item in page.get("Uploads", ()):
                started = _ns(item["Initiated"]) if "Initiated" in item else 0
                yield OpenUpload(f"{root}/{item['Key']}", item["UploadId"], started)
            if not page["IsTruncated"]:
                return
            query["KeyMarker"] = page.get("NextKeyMarker", "")
            query["UploadIdMarker"] = page.get("NextUploadIdMarker", "")

    def _call(self, verb: str, path: str, operation: str, **fields: Any) -> Any:
        return self._requests.send(
            verb, path, lambda client: getattr(client, operation)(**_named(path), **fields)
        )

    def _list(self, folder: str, operation: str, query: dict[str, Any]) -> Any:
        """A server that is not S3 must not pass for an empty bucket."""
        with suppress(PathNotFound):
            page = self._requests.send("list", folder, lambda s3: getattr(s3, operation)(**query))
            if "IsTruncated" in page:
                return page
        raise self._requests.not_s3("list", folder)


_SHALLOW = {"Delimiter": "/"}
_NEW = {"IfNoneMatch": "*"}


def _named(path: str) -> dict[str, str]:
    bucket, _, key = path.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


def _is_too_long(path: str) -> bool:
    """A glob is first tried as a name, and one with a list in braces may be longer than any."""
    return len(_named(path)["Key"].encode(errors="replace")) > MAX_KEY_BYTES


def _below(folder: str) -> dict[str, Any]:
    bucket, _, prefix = f"{folder}/".removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Prefix": prefix}


def _described(path: str, reply: Any) -> StoredObject:
    size_bytes = reply.get("ContentLength", 0)
    version = version_of(size_bytes, reply.get("ETag", "").strip('"'))
    modified_ns = _ns(reply["LastModified"]) if "LastModified" in reply else 0
    return StoredObject(path, size_bytes, version, modified_ns, reply["Metadata"].get(_TAG, ""))


def _ns(moment: datetime) -> int:
    return round(moment.timestamp() * 1000) * 10**6
