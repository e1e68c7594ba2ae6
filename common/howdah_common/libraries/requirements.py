"""What a job asks for, read from a list, a requirements file or a script block (PEP 723)."""

import os
import re
import shlex
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from howdah_common.errors import UsageError
from howdah_common.libraries.credentials import public, refuse_credentials
from howdah_common.libraries.indexes import FLAGS, Options, local_path
from howdah_common.libraries.installed import name_of
from howdah_common.libraries.installer import LibraryError
from howdah_common.libraries.script_block import script_block

_SHORT = {
    "r": "requirement",
    "c": "constraint",
    "e": "editable",
    "i": "index-url",
    "f": "find-links",
}
_INDEX_OPTIONS = ("index-url", "extra-index-url", "trusted-host", "only-binary", "no-binary")
_IGNORED = ("require-hashes", "prefer-binary", "use-feature")
_OPTION = re.compile(r"(?:--([\w-]+)|-(\w))[\s=]*(.*)")
_NAMED_URL = re.compile(r"([\w.-]+)\s*(\[[^\]]*\])?\s*@\s*(.+?)(\s+;.*)?")
_PATH = re.compile(r"()([.~/].*?|file:.*?|[^\s;]+/.*?|\S+\.(?:whl|zip|tar\.gz))(\[.*\])?(\s*;.*)?")


@dataclass(frozen=True)
class Local:
    """A wheel, a source archive or a project's folder."""

    path: Path
    extras: str = ""  # As written, with its brackets.
    marker: str = ""  # As written, with its semicolon.


@dataclass
class Requirements:
    lines: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    local: list[Local] = field(default_factory=list)
    indexes: Options = field(default_factory=dict)
    pythons: list[str] = field(default_factory=list)  # Each is a `requires-python`.
    secret_files: dict[Path, str] = field(default_factory=dict)  # See `Resolution`.
    current_folder: Path = field(default_factory=Path)

    @property
    def texts(self) -> list[str]:
        """All that may hold a URL."""
        options = (value for values in self.indexes.values() for value in values)
        return [*self.lines, *self.constraints, *options]

    def add_list(self, lines: Iterable[str], folder: Path) -> None:
        """Add lines such as a requirements file has. Paths are relative to `folder`."""
        for line in lines:
            refuse_credentials(line, "The job's requirements")
            self._add(line.strip(), folder, self.lines, ())

    def add_file(self, file: Path) -> None:
        self._add_file(file.absolute(), self.lines, ())

    def add_script(self, file: Path) -> None:
        """Add what the file's script block asks for, if it has one."""
        if (block := script_block(file)) is None:
            return
        where = f"The script block of {file.name}"
        try:
            table = tomllib.loads(block)
            refuse_credentials(str(table), where)
            self._add_block(table, file.absolute().parent)
        except UsageError:
            raise
        except tomllib.TOMLDecodeError as error:
            raise LibraryError(f"{where} is not valid TOML: {error}.") from None
        except (TypeError, AttributeError, KeyError, ValueError):
            raise LibraryError(
                f'{where} is malformed. Write, for example: dependencies = ["tokenizers>=0.20"]'
            ) from None

    def _add_block(self, block: dict[str, Any], folder: Path) -> None:
        dependencies, uv = block.get("dependencies", []), block.get("tool", {}).get("uv", {})
        if not isinstance(dependencies, list):
            raise TypeError
        if python := block.get("requires-python"):
            self.pythons.append(python.strip())
        sources = {name_of(name): source for name, source in uv.get("sources", {}).items()}
        lines = [
            _with_source(line, sources[name_of(line)]) if name_of(line) in sources else line
            for line in dependencies
        ]
        self.constraints += uv.get("constraint-dependencies", [])
        for index in uv.get("index", []):
            lines.append(f"--{'' if index.get('default') else 'extra-'}index-url {index['url']}")
        for name in ("index-url", "extra-index-url", "find-links"):
            values = uv.get(name, [])
            values = [values] if isinstance(values, str) else values
            lines += (f"--{name} {shlex.quote(value)}" for value in values)
        self.add_list(lines + ["--no-index"] * bool(uv.get("no-index")), folder)

    def _add_file(self, file: Path, into: list[str], within: tuple[Path, ...]) -> None:
        if file.resolve() in within:
            raise LibraryError(f"{file} includes itself. Remove that line.")
        try:
            data = file.read_bytes()
        except OSError as error:
            raise LibraryError(f"Cannot read the requirements {file}: {error.strerror}.") from None
        encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        text = data.decode(encoding, "replace")  # A comment may be in an editor's own code page.
        if "\0" in text:
            raise LibraryError(f"The requirements {file} are not text. Save them as UTF-8.")
        if public(text) != text:
            self.secret_files[file.resolve()] = public(text)
        lines = (re.sub(r"(^|\s)#.*", "", line) for line in text.splitlines())
        for line in "\n".join(lines).replace("\\\n", " ").splitlines():
            self._add(line.strip(), file.parent, into, (*within, file.resolve()))

    def _add(self, line: str, folder: Path, into: list[str], within: tuple[Path, ...]) -> None:
        if not (option := _OPTION.fullmatch(line)):
            if line:
                self._add_requirement(line, folder, into)
            return
        name, value = option[1] or _SHORT.get(option[2]), option[3].strip("\"'")
        if name in ("requirement", "constraint") and (file := self._find(value, folder)):
            self._add_file(file, self.constraints if name == "constraint" else into, within)
        elif name == "editable":  # Tasks get a copy, as of any other path.
            self._add_requirement(value if "/" in value else f"./{value}", folder, into)
        elif name == "find-links":
            self.indexes.setdefault(name, []).append(str(self._find(value, folder) or value))
        elif name in FLAGS or (name in _INDEX_OPTIONS and value):
            self.indexes.setdefault(name, []).extend(value.split())
        elif name not in _IGNORED:
            raise LibraryError(f"`{public(line)}` is not supported in requirements. Remove it.")

    def _add_requirement(self, line: str, folder: Path, into: list[str]) -> None:
        bare = line.partition(" --hash")[0].strip()
        if match := _NAMED_URL.fullmatch(bare):
            name, extras, place, marker = match.groups("")
        elif match := _PATH.fullmatch(bare):
            name, place, extras, marker = match.groups("")
        # `pip freeze` names an editable checkout by its `#egg=`.
        if match and name_of(name or place.partition("#egg=")[2]) == "howdah":
            into.append(f"howdah{extras}{marker}")
        elif match and into is self.lines and (path := self._find(place, folder)):
            if not path.exists():
                raise LibraryError(f"The requirement {path} does not exist. Check the path.")
            self.local.append(Local(path, extras, marker))
        else:
            into.append(line)

    def _find(self, text: str, folder: Path) -> Path | None:
        """A relative path is looked for in `folder`, and then, as pip does, in the current one."""
        text = os.path.expandvars(text).partition("#egg=")[0]
        near, here = local_path(text, folder), local_path(text, self.current_folder)
        return here if near and here and here.exists() and not near.exists() else near


def _with_source(line: str, sources: Any) -> str:
    """Write the entry of `[tool.uv.sources]` that suits this platform into its requirement."""
    from packaging.markers import Marker

    sources = sources if isinstance(sources, list) else [sources]
    source: Any = next(
        (s for s in sources if not s.get("marker") or Marker(s["marker"]).evaluate()), {}
    )
    place = source.get("path") or source.get("url")
    if "git" in source:
        revision = source.get("rev") or source.get("tag") or source.get("branch")
        place = f"git+{source['git']}" + (f"@{revision}" if revision else "")
    if not place:
        return line
    if "subdirectory" in source:
        place += f"#subdirectory={source['subdirectory']}"
    requirement, semicolon, marker = line.partition(";")
    return f"{re.split(r'[<>=!~(]', requirement)[0]} @ {place} {semicolon}{marker}"
