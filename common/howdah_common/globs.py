"""Hadoop's globs: `*`, `?`, `[a-z]`, `[^a]` or `[!a]`, `{a,b}`, and `\\` to escape."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import islice
from typing import Protocol, TypeVar

from howdah_common.errors import LimitExceeded

MAX_ALTERNATIVES = 100_000
_TOKEN = re.compile(r"\\.|\[[!^]?\]?[^]/]*\]|.", re.DOTALL)


class _Status(Protocol):
    @property
    def path(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def is_folder(self) -> bool: ...


StatusT = TypeVar("StatusT", bound=_Status, covariant=True)


class Tree(Protocol[StatusT]):
    """A `FileSystem`, or the block store's client."""

    def find(self, path: str) -> StatusT | None: ...
    def children(self, folder: str) -> Iterable[StatusT]: ...


def glob(fs: Tree[StatusT], pattern: str) -> list[StatusT]:
    """What the absolute `pattern` matches, in path order. A path that exists is taken literally."""
    if literal := fs.find(pattern):
        return [literal]
    alternatives = list(islice(_expand_braces(_TOKEN.findall(pattern)), MAX_ALTERNATIVES + 1))
    if len(alternatives) > MAX_ALTERNATIVES:
        raise LimitExceeded(f"{pattern} has over {MAX_ALTERNATIVES:,} alternatives.")
    found = {
        status.path: status
        for alternative in alternatives
        for status in _match(fs, "/", [part for part in alternative.split("/") if part])
    }
    return sorted(found.values(), key=lambda status: status.path.split("/"))


def name_matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, "".join(map(_for_fnmatch, _TOKEN.findall(pattern))))


def _match(fs: Tree[StatusT], folder: str, parts: list[str]) -> Iterator[StatusT]:
    if not parts:
        yield from filter(None, [fs.find(folder)])
        return
    part, *rest = parts
    # Taken literally first here too, so that a glob works inside a folder named `[2024]`.
    literal = posixpath.join(folder, part)
    if not set(part) & set("*?[\\") or fs.find(literal):
        yield from _match(fs, literal, rest)
    elif (parent := fs.find(folder)) and parent.is_folder:
        for child in fs.children(folder):
            if name_matches(child.name, part):
                yield from _match(fs, child.path, rest) if rest else [child]


def _for_fnmatch(token: str) -> str:
    if token.startswith("\\") and token[1:]:
        return f"[{token[1]}]" if token[1] in "*?[" else token[1]
    return f"[!{token[2:]}" if token.startswith("[^") else token


def _expand_braces(tokens: list[str]) -> Iterator[str]:
    pending = [tokens]
    while pending:
        tokens = pending.pop()
        close = next((i for i, t in enumerate(tokens) if t == "}" and "{" in tokens[:i]), None)
        if close is None:
            yield "".join(tokens)
            continue
        start = close - 1 - tokens[:close][::-1].index("{")
        commas = [i for i in range(start, close) if tokens[i] == ","]
        for left, right in zip([start, *commas], [*commas, close], strict=True):
            pending.append([*tokens[:start], *tokens[left + 1 : right], *tokens[close + 1 :]])
