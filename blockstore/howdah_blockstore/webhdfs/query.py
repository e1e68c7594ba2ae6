"""A WebHDFS request's path and parameters. Each is decoded once, and checked as it is read."""

import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import parse_qsl, quote, unquote_to_bytes, urlencode

from starlette.requests import Request

from howdah_common.errors import UsageError

ROOT = "/webhdfs/v1"
LONG_MAX = (1 << 63) - 1


def invalid(name: str, reason: str) -> UsageError:
    """Hadoop's Java client knows an unsupported op by these first words."""
    return UsageError(f'Invalid value for webhdfs parameter "{name}": {reason}')


def checked_path(path: str) -> str:
    names = [name for name in path.split("/") if name not in ("", ".")]
    if not path.startswith("/") or ".." in names:
        raise UsageError(f"Invalid path name {path!r}: it must be absolute, with no '..'.")
    return "/" + "/".join(names)


@dataclass(frozen=True, repr=False)  # It may hold the token.
class Query:
    path: str
    parameters: dict[str, str]  # By names in lower case.
    delegations: list[str]  # A client may add its own to the one in a redirect.

    @classmethod
    def of(cls, request: Request) -> Self:
        try:
            path = unquote_to_bytes(request.scope["raw_path"]).decode()
            pairs = parse_qsl(request.scope["query_string"].decode(), errors="strict")
        except UnicodeDecodeError:
            raise UsageError("The URL's path and parameters must be UTF-8.") from None
        if not f"{path}/".startswith(f"{ROOT}/"):
            raise UsageError(f"WebHDFS paths start with {ROOT}/.")
        pairs = [(name.lower(), value) for name, value in pairs]
        return cls(
            checked_path(path.removeprefix(ROOT) or "/"),
            {name: value for name, value in reversed(pairs) if name != "delegation"},
            [value for name, value in pairs if name == "delegation"],
        )

    @property
    def op(self) -> str:
        return self.parameters.get("op", "").upper()

    @property
    def overwrites(self) -> bool:
        return self.flag("overwrite") or "overwrite" in self.words("createflag")

    @property
    def scope(self) -> str:
        """All that the URL of this request's redirect lets its holder do."""
        return f"{self.op} {self.overwrites} {self.path}"

    def text(self, name: str) -> str:
        if name not in self.parameters:
            raise invalid(name, f"{self.op} needs it.")
        return self.parameters[name]

    def words(self, name: str) -> list[str]:
        return self.parameters.get(name, "").lower().replace(" ", "").split(",")

    def flag(self, name: str, default: bool = False) -> bool:
        text = self.parameters.get(name, str(default)).lower()
        if text not in ("true", "false"):
            raise invalid(name, f"{text!r} is neither true nor false.")
        return text == "true"

    def number(self, name: str, least: int = 0, most: int = LONG_MAX) -> int | None:
        text = self.parameters.get(name, "null")
        if text.lower() == "null":
            return None
        if not re.fullmatch(r"-?[0-9]{1,19}", text) or not least <= int(text) <= most:
            raise invalid(name, f"{text!r} is not a whole number from {least} to {most}.")
        return int(text)

    def permission(self, default: int) -> int:
        text = self.parameters.get("permission", f"{default:o}")
        if not re.fullmatch(r"0*1?[0-7]{1,3}", text):
            raise invalid("permission", f"{text!r} is not an octal mode from 0 to 1777.")
        return int(text, 8)

    def url_at(self, origin: str, **changes: str | None) -> str:
        """This request at another daemon. A change to None drops the parameter."""
        parameters = self.parameters | {"op": self.op} | changes
        kept = {name: value for name, value in parameters.items() if value is not None}
        return f"{origin}{ROOT}{quote(self.path)}?{urlencode(kept, quote_via=quote)}"
