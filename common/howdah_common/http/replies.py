"""Bodies of requests and replies: bounded on the way in, JSON or msgpack on the way out."""

import base64
import json
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message as Event

from howdah_common.errors import HowdahError, LimitExceeded
from howdah_common.messages import MSGPACK, Message, pack
from howdah_common.sizes import format_size


def limited(request: Request, limit_bytes: int, advice: str = "") -> Request:
    """The same request, whose body is refused once it is known to be over the limit."""
    declared_bytes, seen_bytes = int(request.headers.get("content-length", 0)), 0

    async def receive() -> Event:
        nonlocal seen_bytes
        if declared_bytes <= limit_bytes:
            event = await request.receive()
            seen_bytes += len(event.get("body", b""))
            if seen_bytes <= limit_bytes:
                return event
        limit = format_size(limit_bytes)
        raise LimitExceeded(f"The request's body is over the limit of {limit}. {advice}".strip())

    return Request(request.scope, receive)


async def read_body(request: Request, limit_bytes: int) -> bytes:
    return await limited(request, limit_bytes).body()


def reply(request: Request, content: Message | dict[str, Any], status: int = 200) -> Response:
    """Answer in msgpack if the request accepts it, and otherwise in JSON, with bytes as base64."""
    fields = content.model_dump() if isinstance(content, Message) else content
    if MSGPACK in request.headers.get("accept", ""):
        return Response(pack(fields), status, media_type=MSGPACK)
    text = json.dumps(fields, default=lambda data: base64.b64encode(data).decode())
    return Response(text + "\n", status, media_type="application/json")


def error_reply(request: Request, error: HowdahError, status: int | None = None) -> Response:
    content = {"error": {"code": error.code, "message": str(error)}}
    response = reply(request, content, status or error.status)
    if response.status_code == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
