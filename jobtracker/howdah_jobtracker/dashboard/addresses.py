"""What a page's address may ask for."""

from typing import Self
from urllib.parse import parse_qsl

from pydantic import Field
from starlette.requests import Request

from howdah_common.errors import UsageError
from howdah_common.messages import Message
from howdah_engine.protocol.messages import Kind
from howdah_jobtracker.core.rows import MAX_INTEGER
from howdah_jobtracker.resources import AttemptState, JobState


class Address(Message):
    @classmethod
    def of(cls, request: Request) -> Self:
        try:
            pairs = parse_qsl(request.scope["query_string"].decode(), errors="surrogatepass")
        except UnicodeDecodeError:
            raise UsageError("The address is not valid UTF-8.") from None
        return cls.check(dict(pairs))


class JobsAddress(Address):
    state: JobState | None = None
    cursor: int | None = Field(None, ge=0, le=MAX_INTEGER)


class AttemptsAddress(Address):
    kind: Kind | None = None
    state: AttemptState | None = None
    cursor: int | None = Field(None, ge=0, le=MAX_INTEGER)


class FileAddress(Address):
    path: str = "/"
    after: str = ""
