"""Delegation tokens, which stand in for the cluster's token so that it stays out of URLs.

One is signed with the cluster's token, so any daemon can check it, and it expires. That of a
redirect is good for one operation on one path. One from GETDELEGATIONTOKEN is good for every
operation, at the NameNode alone, which keeps the list of those that are cancelled. The encoding is
that of Hadoop's `Token`, so that Java clients can carry one.
"""

import base64
import hmac
import json
import secrets
import struct
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from howdah_common.errors import StorageError, UsageError
from howdah_common.fs.durable import write_durably

ANY_OPERATION = ""
FORMAT_VERSION = 1
MAX_FIELD_BYTES = 127  # Up to here, Hadoop writes a length as one byte.

_HEAD = struct.Struct(">BQ8s")  # Version, expiry and a random id; the user's name follows.


@dataclass(frozen=True)
class Grant:
    id: str
    user: str
    expires_ms: int


class Tokens:
    def __init__(self, secret: str, lifetime_ms: int) -> None:
        self._key = hmac.digest(secret.encode(), b"webhdfs delegation", "sha256")
        self._lifetime_ms = lifetime_ms

    def issue(self, scope: str, user: str = "", kind: str = "", service: str = "") -> str:
        head = _HEAD.pack(FORMAT_VERSION, _now_ms() + self._lifetime_ms, secrets.token_bytes(8))
        identifier = head + user.encode()
        fields = [identifier, self._sign(identifier, scope), kind.encode(), service.encode()]
        if max(map(len, fields)) > MAX_FIELD_BYTES:
            raise UsageError("The name of the user or of the service is too long for a token.")
        packed = b"".join(bytes([len(field)]) + field for field in fields)
        return base64.urlsafe_b64encode(packed).decode().rstrip("=")

    def check(self, token: str, scope: str) -> Grant | None:
        try:
            packed = base64.urlsafe_b64decode(token + "==")
            identifier, rest = packed[1 : 1 + packed[0]], packed[1 + packed[0] :]
            if not hmac.compare_digest(rest[1 : 1 + rest[0]], self._sign(identifier, scope)):
                return None
        except (ValueError, IndexError):
            return None
        version, expires_ms, random_id = _HEAD.unpack_from(identifier)
        if version != FORMAT_VERSION or expires_ms <= _now_ms():
            return None
        return Grant(random_id.hex(), identifier[_HEAD.size :].decode(), expires_ms)

    def _sign(self, identifier: bytes, scope: str) -> bytes:
        signed = bytes([len(identifier)]) + identifier + scope.encode()
        return hmac.digest(self._key, signed, "sha256")


class Cancellations:
    """The cancelled tokens that have not yet expired, kept across restarts."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "cancelled-tokens.json"
        self._lock = threading.Lock()
        self._expiries: dict[str, int] = {}
        if self._path.exists():
            try:
                self._expiries = json.loads(self._path.read_bytes())["tokens"]
            except (OSError, ValueError, KeyError, TypeError) as error:
                raise StorageError(f"{self._path} cannot be read ({error!r}).") from None

    def __contains__(self, grant: Grant) -> bool:
        return grant.id in self._expiries

    def add(self, grant: Grant) -> None:
        with self._lock:
            expiries = {id: end for id, end in self._expiries.items() if end > _now_ms()}
            expiries[grant.id] = grant.expires_ms
            stored = {"version": FORMAT_VERSION, "tokens": expiries}
            write_durably(self._path, json.dumps(stored).encode())
            self._expiries = expiries


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
