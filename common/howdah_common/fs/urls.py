"""Paths that may be URLs, such as `s3://lake/raw/day=1`.

A URL here is a *root* and then a plain path. Nothing in it is escaped: `?`, `#`, `%` and spaces are
part of a name, so `urlsplit` must never see one. `posixpath.join` and `basename` are safe on URLs.
Its `normpath`, `commonpath` and `dirname` are not, and have their counterparts here.
"""

import posixpath
import re
from urllib.parse import quote

from howdah_common.errors import UsageError

# fsspec chains file systems with `::`, as in `simplecache::s3://lake`.
_ROOT = re.compile(r"(?:\w+::)*[a-zA-Z][a-zA-Z0-9+._-]*://[^/]*")
_CHAINED = re.compile(r"(\w+://)([^:]*)::((?:\w+::)*\w+://.*)", re.DOTALL)
_USUAL_SCHEMES = {"s3a": "s3", "s3n": "s3", "gcs": "gs", "az": "abfs"}
# A user's name alone is no secret, but for HTTP, where it is often a token. A password may hold a
# slash, so a colon that starts no port counts too.
_CREDENTIAL = re.compile(
    r"""://[^/:@\[]*:(?!:|\d+(?:/[^@]*)?$)[^@]*@ | https?://[^/@]*@
    | [?&][\w-]*(?:sig|signature|token|credential|key|secret|password|passwd)=""",
    re.IGNORECASE | re.VERBOSE,
)


def split_root(path: str) -> tuple[str, str]:
    """`s3://lake/a` gives `s3://lake` and `/a`. A plain path's root is empty."""
    root = _ROOT.match(path)
    return (root[0], path[root.end() :]) if root else ("", path)


def is_url(path: str) -> bool:
    return bool(_ROOT.match(path))


def scheme_of(path: str) -> str:
    """It is empty for a plain path."""
    return split_root(path)[0].partition("://")[0]


def parent(path: str) -> str:
    """A root is its own parent."""
    root, rest = split_root(path)
    return _joined(root, posixpath.dirname(rest))


def common_folder(first: str, second: str) -> str:
    """The longest path that is or holds both, which must have one root."""
    root, rest = split_root(first)
    return _joined(root, posixpath.commonpath([rest or "/", split_root(second)[1] or "/"]))


def normal_url(typed: str) -> str:
    """The one spelling of a URL: its usual scheme, and no `.`, `..`, `//` or last `/`.

    What a chain such as `zip://a/b.txt::s3://lake/all.zip` reads from moves into its root, so that
    the path comes last there too.
    """
    refuse_credentials(typed)
    if chain := _CHAINED.fullmatch(typed):
        typed = f"{chain[1]}::{quote(chain[3], safe='')}/{chain[2]}"
    root, rest = split_root(typed)
    scheme, _, host = root.partition("://")
    scheme = _USUAL_SCHEMES.get(scheme.lower(), scheme.lower())
    if scheme in ("s3", "gs") and not re.fullmatch(r"[\w.-]+", host):
        raise UsageError(
            f"{typed} names no bucket. Write {scheme}://BUCKET/PATH, with no pattern in BUCKET."
        )
    return _joined(f"{scheme}://{host}", posixpath.normpath("/" + rest.lstrip("/")))


def refuse_credentials(typed: str) -> None:
    """A job's paths are shown and stored, so none may hold a secret. Nor may this error."""
    if is_url(typed) and _CREDENTIAL.search(typed):
        raise UsageError(
            f"A {scheme_of(typed)}:// URL holds a password, a key or a signature, which the job's "
            "logs and history would show. Take it out, and give it to each node in its standard "
            "settings, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or fsspec's."
        )


def _joined(root: str, rest: str) -> str:
    return root if rest == "/" and root and not root.endswith("/") else root + rest
