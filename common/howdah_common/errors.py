"""The one tree of errors. An error crosses RPC as its class name and returns as the same class.

A message names the cause and the next step, and is fit to show as it is. Packages add subclasses
of their own; each takes the message as its only argument.
"""

from typing import ClassVar


class HowdahError(Exception):
    """A failure that howdah expects, as opposed to a bug."""

    status: ClassVar[int] = 500
    _by_code: ClassVar[dict[str, type["HowdahError"]]] = {}

    def __init_subclass__(cls) -> None:
        HowdahError._by_code[cls.__name__] = cls

    @property
    def code(self) -> str:
        return type(self).__name__

    @staticmethod
    def from_code(code: str, message: str) -> "HowdahError":
        return HowdahError._by_code.get(code, HowdahError)(message)


class UsageError(HowdahError, ValueError):
    """The call itself is wrong: an argument, a setting or a request's body."""

    status = 400


class Unauthorized(HowdahError):
    status = 401


class Forbidden(HowdahError):
    status = 403


class NotFound(HowdahError):
    status = 404


class Conflict(HowdahError):
    """The request is well formed, but the present state does not allow it."""

    status = 409


class LimitExceeded(HowdahError):
    status = 413


class Unavailable(HowdahError):
    """The same request may work later. Clients retry these for a while."""

    status = 503


class Unreachable(Unavailable):
    """No answer came, so the request may or may not have been carried out."""


class StorageError(HowdahError, OSError):
    """Stored data cannot be read or written."""


class AccessDenied(StorageError, PermissionError):
    """An outside store wants credentials, or other ones. A cluster's token is not at fault."""


class DiskFull(StorageError):
    status = 507


class PathTooLong(LimitExceeded, OSError):
    pass


class PathNotFound(NotFound, FileNotFoundError):
    pass


class PathExists(Conflict, FileExistsError):
    pass


class NotAFolder(Conflict, NotADirectoryError):
    pass


class IsAFolder(Conflict, IsADirectoryError):
    pass


class FolderNotEmpty(Conflict, OSError):
    pass


class FileChanged(Conflict, OSError):
    """A file is no longer the version that the caller asked for."""
