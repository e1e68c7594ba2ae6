"""Keeps the credentials in an index's or a wheel's URL out of all that is stored or shown."""

import re
from collections.abc import Iterable

from howdah_common.errors import UsageError

_URL = re.compile(
    r"(?<![\w+])([\w+]+://)(?:([^/\s\"]*)@)?([^/\s?#`\"]*)([^\s?#`\"]*)(\?[^\s#`\"']*)?"
)
# A variable's name is no secret, and each machine fills in its own value. Nor is SSH's `git@`.
_HARMLESS_LOGIN = re.compile(r"git|([^:]*:)?\$\{\w+\}")
_HARMLESS_QUERY = re.compile(r"\?[\w-]+=\$\{\w+\}")


def public(text: str) -> str:
    """Return `text` with no login and no query in its URLs."""
    return _URL.sub(_public_url, text)


def refuse_credentials(text: str, where: str) -> None:
    """Raise if a URL has credentials in `text`, which has to travel as it is."""
    if public(text) != text:
        raise UsageError(
            f"{where} would carry a URL's credentials to the cluster. Write ${{VARIABLE}} in their "
            "place, or put them in ~/.netrc or in the index settings of pip or uv."
        )


def restore(text: str, originals: Iterable[str]) -> str:
    """Give the URLs in `text` the credentials that they have in `originals`."""
    urls = [url for original in originals for url in _URL.finditer(original)]
    whole = {_public_url(url): url[0] for url in urls}
    logins = {(url[1], url[3]): url[2] for url in urls if url[2]}

    def with_login(url: re.Match[str]) -> str:
        login = None if url[2] else logins.get((url[1], url[3]))
        return url[0].replace("://", f"://{login}@", 1) if login else url[0]

    return _URL.sub(lambda url: whole.get(url[0]) or with_login(url), text)


def _public_url(url: re.Match[str]) -> str:
    scheme, login, host, path, query = url.groups("")
    login = f"{login}@" if _HARMLESS_LOGIN.fullmatch(login) else ""
    return f"{scheme}{login}{host}{path}{query if _HARMLESS_QUERY.fullmatch(query) else ''}"
