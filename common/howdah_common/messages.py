"""Messages between processes, and their msgpack form."""

from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import msgpack
from pydantic import BaseModel, ConfigDict, ValidationError

from howdah_common.errors import UsageError

MSGPACK = "application/msgpack"

# File names and error texts may hold bytes that are not UTF-8, as lone surrogates.
_UNICODE_ERRORS = "surrogatepass"


def pack(value: Any) -> bytes:
    packed: bytes = msgpack.packb(value, unicode_errors=_UNICODE_ERRORS)
    return packed


def unpack(data: bytes) -> Any:
    try:
        return msgpack.unpackb(data, unicode_errors=_UNICODE_ERRORS)
    except (ValueError, msgpack.UnpackException) as error:
        raise UsageError(f"The body is not valid msgpack ({error!r}).") from None


class Message(BaseModel):
    """Checked on arrival. Unknown fields are dropped, so that a newer peer may add some."""

    # A process uses few of the messages that it imports; building them all slows every start.
    model_config = ConfigDict(defer_build=True, frozen=True)

    def pack(self) -> bytes:
        return pack(self.model_dump())

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        return cls.check(unpack(data))

    @classmethod
    def check(cls, fields: Any) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            field = ".".join(map(str, first["loc"])) or "the body"
            raise UsageError(f"Bad {cls.__name__}: {field}: {first['msg']}.") from None


class Nothing(Message):
    """A request or a reply with no fields."""


RequestT = TypeVar("RequestT", bound=Message)
ReplyT = TypeVar("ReplyT", bound=Message)


@dataclass(frozen=True)
class Rpc(Generic[RequestT, ReplyT]):
    """One call of a protocol. Clients retry it, so a second copy must change nothing more."""

    name: str
    request: type[RequestT]
    reply: type[ReplyT]
    max_request_bytes: int = 16 << 20

    @property
    def path(self) -> str:
        return f"/rpc/{self.name}"
