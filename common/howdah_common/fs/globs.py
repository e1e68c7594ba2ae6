"""Hadoop's globs: `*`, `?`, `[a-z]`, `[^a]` or `[!a]`, `{a,b}`, and `\\` to escape."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Protocol, TypeVar

from howdah_common.errors import LimitExceeded
from howdah_common.fs.urls import parent, split_root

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


def glob(
    fs: Tree[StatusT], pattern: str, hidden: Callable[[str], bool] = lambda _: False
) -> list[StatusT]:
    """What the absolute `pattern` matches, in path order. A path that exists is taken literally.

    A `hidden` name matches only where the pattern spells its first character out.
    """
    with suppress(LimitExceeded):  # A list in braces may be longer than any name.
        if literal := fs.find(pattern):
            return [literal]
    root, rest = split_root(pattern)
    found = {
        status.path: status
        for alternative in expand_braces(rest)
        for status in _match(fs, root, [part for part in alternative.split("/") if part], hidden)
    }
    return sorted(found.values(), key=lambda status: status.path.split("/"))


def is_hidden(name: str) -> bool:
    """Whether jobs pass over this name. As in Spark, `_c0=x` is a partition of the column `_c0`."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def name_matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, "".join(map(_for_fnmatch, _TOKEN.findall(pattern))))


def _match(
    fs: Tree[StatusT], root: str, parts: list[str], hidden: Callable[[str], bool]
) -> Iterator[StatusT]:
    # Paths, each with how many of the parts it has matched.
    pending = [(parent(f"{root}/"), 0)]
    while pending:
        folder, depth = pending.pop()
        if depth == len(parts):
            yield from filter(None, [fs.find(folder)])
            continue
        part = parts[depth]
        # Taken literally first here too, so that a glob works inside a folder named `[2024]`.
        literal = posixpath.join(folder, part)
        if not set(part) & set("*?[\\") or fs.find(literal):
            pending.append((literal, depth + 1))
        elif (found := fs.find(folder)) and found.is_folder:
            matches = [
                child
                for child in fs.children(folder)
                if name_matches(child.name, part)
                and (child.name[0] == part[0] or not hidden(child.name))
            ]
            if depth + 1 == len(parts):
                yield from matches
            else:
                pending += [(child.path, depth + 1) for child in matches]


def _for_fnmatch(token: str) -> str:
    if token.startswith("\\") and token[1:]:
        return f"[{token[1]}]" if token[1] in "*?[" else token[1]
    return f"[!{token[2:]}" if token.startswith("[^") else token


def expand_braces(pattern: str) -> list[str]:
    def check(count: int) -> None:
        if count > MAX_ALTERNATIVES:
            raise LimitExceeded(
                f"{pattern:.200} has over {MAX_ALTERNATIVES:,} alternatives. Use * or [a-z]."
            )

    def joined(starts: list[str], ends: list[str]) -> list[str]:
        check(len(starts) * len(ends))
        return [start + end for start in starts for end in ends]

    # For each open brace: the texts before it, and those of its finished choices.
    open_braces: list[tuple[list[str], list[str]]] = []
    texts = [""]
    for index, piece in enumerate(_cut_at_braces(pattern)):
        if index % 2 == 0:
            texts = joined(texts, [piece])
        elif piece == "{":
            open_braces.append((texts, []))
            texts = [""]
        else:
            starts, choices = open_braces[-1]
            choices += texts
            check(len(choices))
            texts = [""]
            if piece == "}":
                open_braces.pop()
                texts = joined(starts, choices)
    return texts


def _cut_at_braces(pattern: str) -> Iterator[str]:
    """Plain text, by turns with the `{`, `,` and `}` of those braces that are closed."""
    tokens = _TOKEN.findall(pattern)
    unclosed: list[list[int]] = []
    marks = []
    for index, token in enumerate(tokens):
        if token == "{":
            unclosed.append([index])
        elif unclosed and token == ",":
            unclosed[-1].append(index)
        elif unclosed and token == "}":
            marks += [*unclosed.pop(), index]
    start = 0
    for mark in sorted(marks):
        yield from ("".join(tokens[start:mark]), tokens[mark])
        start = mark + 1
    yield "".join(tokens[start:])
