"""Reads a page's address, and turns a template and its values into a reply.

Whatever a user or a job chose is escaped, and the policy lets no inline script or style run, so a
slip in the first would still do no harm.
"""

import base64
import hashlib
import re
import time
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_origin
from urllib.parse import parse_qsl, urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic import Field, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from howdah_common import VERSION
from howdah_common.conf.masking import MASK
from howdah_common.durations import format_duration
from howdah_common.errors import UsageError
from howdah_common.messages import Message
from howdah_common.sizes import format_size
from howdah_jobtracker.core.rows import MAX_INTEGER
from howdah_jobtracker.dashboard import figures
from howdah_jobtracker.resources import Priority
from howdah_jobtracker.state.catalog import epoch_ms

FOLDER = Path(__file__).parent

Cursor = Annotated[int | None, Field(ge=0, le=MAX_INTEGER)]
MessageT = TypeVar("MessageT", bound=Message)


def address(request: Request, model: type[MessageT], **fixed: Any) -> MessageT:
    """What a page's address asks for. Names that the page does not know are ignored."""
    try:
        pairs = parse_qsl(request.scope["query_string"].decode(), errors="surrogatepass")
    except UnicodeDecodeError:
        raise UsageError("The address is not valid UTF-8.") from None
    fields: dict[str, Any] = dict(pairs)
    for name in fields.keys() & model.model_fields.keys():
        if get_origin(model.model_fields[name].annotation) is list:
            fields[name] = [value for each, value in pairs if each == name]
    try:
        return model.model_validate(fields | fixed)
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"The address has a bad `{first['loc'][0]}`. {first['msg']}.") from None


class Renderer:
    def __init__(self, has_sessions: bool, has_store: bool) -> None:
        self._templates = Environment(
            loader=FileSystemLoader(FOLDER / "templates"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.filters |= _FILTERS
        # The sign-in page holds the stylesheet, since it may load nothing.
        stylesheet = "".join(path.read_text() for path in sorted(FOLDER.glob("static/*.css")))
        self._templates.globals |= {
            "version": VERSION,
            "has_sessions": has_sessions,
            "has_store": has_store,
            "stylesheet": stylesheet,
            "link": link,
            "mask": MASK,
            "priorities": list(Priority),
        }
        digest = base64.b64encode(hashlib.sha256(stylesheet.encode()).digest()).decode()
        self._headers = {
            "Content-Security-Policy": (
                f"default-src 'none'; script-src 'self'; style-src 'self' 'sha256-{digest}'; "
                "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
                "frame-ancestors 'none'"
            ),
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "same-origin",
            "Cache-Control": "no-store",
        }

    def render(self, template: str, status: int = 200, /, **values: Any) -> Response:
        html = self._templates.get_template(f"{template}.html").render(values)
        body = html.encode(errors="backslashreplace")  # Names may hold bytes that are not UTF-8.
        return Response(body, status, self._headers, "text/html")

    async def page(self, template: str, **values: Any) -> Response:
        """Renders off the loop that answers heartbeats."""
        return await run_in_threadpool(self.render, template, 200, **values)


def link(page: str, **query: Any) -> str:
    given = {name: value for name, value in query.items() if value}
    return f"{page}?{urlencode(given, True, safe='/', errors='surrogatepass')}" if given else page


def natural_order(name: str) -> str:
    """Puts node2 before node10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def _clip(text: str, characters: int = 200) -> str:
    return text if len(text) <= characters else f"{text[:characters]}…"


def _percent(fraction: float) -> str:
    """Never 100% before the end."""
    return f"{min(fraction, 0.99) if fraction < 1 else fraction:.0%}"


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _ago(time_ms: int) -> str:
    seconds = time.time() - time_ms / 1000
    for unit, unit_s in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= unit_s:
            return f"{seconds // unit_s:,.0f} {unit} ago"
    return "just now"


def _moment(time_ms: int) -> str:
    latest_s = 253_402_300_799  # The end of the year 9999. A file's time is whatever a user set.
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(min(time_ms // 1000, latest_s)))


def _utc_minute(moment: datetime | None) -> str:
    """As a form's field for a date and time takes it."""
    if not moment:
        return ""
    return _moment(max(epoch_ms(moment), 0))[:16].replace(" ", "T")


_FILTERS: dict[str, Any] = {
    "ago": _ago,
    "clip": _clip,
    "duration": format_duration,
    "moment": _moment,
    "number": "{:,}".format,
    "overall_progress": figures.overall_progress,
    "percent": _percent,
    "plural": _plural,
    "quartiles": figures.quartiles,
    "size": format_size,
    "stages": figures.stages,
    "utc_minute": _utc_minute,
}
