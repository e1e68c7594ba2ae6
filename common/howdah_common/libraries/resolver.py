"""Resolves a job's requirements to pins, once for all nodes, and keeps the answer.

The job's libraries share a process with howdah, so they must suit its dependencies. The resolver
is shown those, and howdah itself, as *stand-ins*: wheels with the installed metadata and no code.
So no index is ever asked for howdah.
"""

import hashlib
import json
import os
import platform
import re
import shutil
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import ZipFile

from howdah_common.libraries.cache import Entry, open_entry
from howdah_common.libraries.caller import Caller
from howdah_common.libraries.credentials import public
from howdah_common.libraries.indexes import Indexes, local_path, stamp
from howdah_common.libraries.installed import BASE_FOLDERS, PLATFORM, name_of, versions
from howdah_common.libraries.installer import Installer, LibraryError, installer_for
from howdah_common.libraries.pins import Pins, Resolution
from howdah_common.libraries.requirements import Requirements

if TYPE_CHECKING:
    from importlib.metadata import Distribution

RESOLVING = "Waiting for the job's requirements to be resolved"
# A wheel from a local folder of wheels travels with each job, unless it is larger than this.
MAX_TRAVELLING_BYTES = 100 << 20
_PINS = "pins.json"
_HASH = re.compile(r"--hash[= ]\s*(\S+)")


def resolve(
    requirements: Requirements,
    caller: Caller,
    imported: Path | None = None,
    package: Path | None = None,
    is_for_here: bool = False,
) -> Resolution:
    """Close the resolution once its wheels are no longer needed.

    Args:
        requirements: What the job asks for.
        caller: Who waits for it.
        imported: Further libraries that the client uses, whose versions are also preferred.
        package: The job's package, if that is already made, and so can take no further wheels.
        is_for_here: Whether all tasks run in this Python, so that no pins are needed if it has all.
    """
    indexes = Indexes(caller.variables, requirements.indexes)
    present = versions([imported, *BASE_FOLDERS] if imported else BASE_FOLDERS)
    key = [
        ["pins", package is None, requirements.indexes],
        [PLATFORM, platform.python_version(), sorted(present.items())],
        [requirements.lines, requirements.constraints, indexes.identity()],
        [(local.extras, local.marker, list(_stamps(local.path))) for local in requirements.local],
    ]
    waiting = partial(caller.waiting, RESOLVING)

    texts = {file.resolve(): file.read_text("utf-8", "replace") for file in indexes.files()}
    secret_files = {file: public(text) for file, text in texts.items() if public(text) != text}
    secret_files |= requirements.secret_files

    def build(entry: Entry) -> None:
        with installer_for(entry, indexes, waiting) as installer:
            pins = _Resolver(requirements, indexes, installer, entry.path, package).run(present)
        (entry.path / _PINS).write_text(json.dumps(asdict(pins)))

    for specifier in requirements.pythons:
        _check_python(specifier)
    if is_for_here and _as_installed(requirements) is not None:
        return Resolution(Pins([], PLATFORM), Path(), secret_files)
    try:
        entry = open_entry(key, build, waiting)
    except LibraryError:
        if (lines := _as_installed(requirements)) is None:
            raise
        # With no hashes to check, a node must have these, and may take them from no index.
        return Resolution(Pins(lines, PLATFORM, indexes={"no-index": []}), Path(), secret_files)
    pins = Pins(**json.loads((entry.path / _PINS).read_text()))
    return Resolution(pins, entry.path, secret_files, entry.close)


def _as_installed(requirements: Requirements) -> list[str] | None:
    present = versions(BASE_FOLDERS).keys()
    names = {name_of(line) for line in requirements.lines if ";" not in line}
    if requirements.local or requirements.constraints or not names <= present:
        return None
    from howdah_common.libraries.own import installed_pins  # It is slow to import.

    return installed_pins(requirements.lines)


class _Resolver:
    def __init__(
        self,
        requirements: Requirements,
        indexes: Indexes,
        installer: Installer,
        folder: Path,
        package: Path | None,
    ) -> None:
        from howdah_common.libraries.own import howdah_distribution, own_dependencies

        self._requirements = requirements
        self._indexes = indexes
        self._installer = installer
        self._folder = folder
        self._package = package
        self._own = own_dependencies() | {"howdah": howdah_distribution()}
        self._stand_ins = installer.scratch / "installed"
        self._stand_ins.mkdir()

    def run(self, present: dict[str, str]) -> Pins:
        from howdah_common.libraries.own import installed_extras

        lines = [*self._requirements.lines, *self._local_lines()]
        fixed = {name: f"{name} @ {self._stand_in(name, d)}" for name, d in self._own.items()}
        try:
            # Most jobs suit what howdah has, and then no index is asked about that.
            found = self._compile(lines, list(fixed.values()), present)
        except LibraryError as first:
            # If not, howdah's dependencies may move, all together and within howdah's bounds.
            if self._own.keys().isdisjoint(re.findall(r"[\w-]+", str(first))):
                raise self._explained(first) from None
            self._indexes.add_link(self._stand_ins.as_uri())
            howdah = f"howdah[{','.join(installed_extras())}]"
            try:
                found = self._compile([*lines, howdah], [fixed["howdah"]], present)
            except LibraryError as error:
                raise self._explained(error) from None
        return self._pins(found)

    def _explained(self, error: LibraryError) -> LibraryError:
        text = re.sub(r" @ (howdah-\S+\.whl)", "", str(error))
        return LibraryError(
            f"The job's requirements do not resolve:\n{text}\nCheck their names and versions, and "
            "the index settings of pip or uv."
        )

    def _local_lines(self) -> Iterator[str]:
        for number, local in enumerate(self._requirements.local):
            wheel = local.path
            if self._package and not (wheel.suffix == ".whl" and self._can_travel(wheel)):
                raise LibraryError(f"An uploaded job cannot require {wheel.name}. Send its wheel.")
            if wheel.suffix != ".whl":
                wheel = self._build(local.path, self._installer.scratch / f"built_{number}")
            name = name_of(wheel.name.partition("-")[0])
            place = "" if name == "howdah" else f" @ {wheel.as_uri()}"
            yield f"{name}{local.extras}{place} {local.marker}"

    def _build(self, source: Path, built: Path) -> Path:
        # setuptools would reuse the project's `build` folder, with the modules since deleted.
        settings = self._installer.write("setup.cfg", ["[build]", f"build_base = {built}/build"])
        self._indexes.variables["DIST_EXTRA_CONFIG"] = settings
        try:
            self._installer.uv("build", "--wheel", f"--out-dir={built}", str(source))
        except LibraryError as error:
            raise LibraryError(
                f"No wheel can be built from {source}:\n{error}\nFix that, or name a wheel in its "
                "place."
            ) from None
        del self._indexes.variables["DIST_EXTRA_CONFIG"]
        [wheel] = built.glob("*.whl")
        return wheel

    def _stand_in(self, name: str, distribution: "Distribution") -> str:
        stem = f"{name.replace('-', '_')}-{distribution.version}"
        wheel = self._stand_ins / f"{stem}-py3-none-any.whl"
        with ZipFile(wheel, "w") as files:
            files.writestr(f"{stem}.dist-info/METADATA", distribution.read_text("METADATA") or "")
        return wheel.as_uri()

    def _compile(self, lines: list[str], fixed: list[str], present: dict[str, str]) -> list[str]:
        write = self._installer.write
        # uv keeps each version in its output file if it can, and the client's are the ones that
        # its pickles were made with. It keeps hashes from there too, but none from its input.
        hashed = [line for line in lines if _HASH.search(line)]
        named = set(map(name_of, hashed))
        preferred = [f"{name}=={version}" for name, version in present.items() if name not in named]
        output = write("pins.txt", hashed + preferred)
        self._installer.uv(
            *("pip", "compile", write("requirements.txt", lines), f"--output-file={output}"),
            f"--constraints={write('constraints.txt', fixed + self._requirements.constraints)}",
            *("--generate-hashes", "--no-header", "--no-annotate", "--no-strip-markers"),
        )
        text = Path(output).read_text("utf-8").replace("\\\n", " ")
        return [" ".join(line.split()) for line in text.splitlines() if line[:1].isalnum()]

    def _pins(self, found: list[str]) -> Pins:
        lines, wheels = [], {}
        for line in found:
            name, (pin, *rest) = name_of(line), line.split()
            own = f"{name}=={self._own[name].version}" if name in self._own else None
            if name == "howdah":
                continue
            if own and (pin == own or self._stand_ins.as_uri() in line):
                lines.append(own)  # With no hash, since the stand-in's is not the real one.
            elif (wheel := self._local_wheel(line, rest)) and self._can_travel(wheel):
                wheels[wheel.name] = _digest(Path(shutil.copy(wheel, self._folder)))
            else:
                lines.append(public(line))
        indexes = {n: list(map(public, values)) for n, values in self._requirements.indexes.items()}
        return Pins(lines, PLATFORM, wheels, indexes)

    def _can_travel(self, wheel: Path) -> bool:
        return not self._package or wheel.resolve().is_relative_to(self._package.resolve())

    def _local_wheel(self, line: str, rest: list[str]) -> Path | None:
        """The file on this machine that the line stands for, if it is to travel."""
        from packaging.tags import parse_tag, sys_tags

        if rest[:1] == ["@"]:
            path = local_path(os.path.expandvars(rest[1]))
            return path if path and path.suffix == ".whl" else None
        hashes, ranked = _HASH.findall(line), []
        for wheel in (w for folder in self._indexes.folders for w in folder.glob("*-*-*-*-*.whl")):
            name, version, *others = wheel.stem.split("-")
            is_named = line.split()[0] == f"{name_of(name)}=={version}"
            if is_named and wheel.stat().st_size <= MAX_TRAVELLING_BYTES:
                tags = parse_tag("-".join(others[-3:]))
                ranked += [(rank, wheel) for rank, tag in enumerate(sys_tags()) if tag in tags]
        return next((w for _, w in sorted(ranked) if f"sha256:{_digest(w)}" in hashes), None)


def _check_python(specifier: str) -> None:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    own = platform.python_version().rstrip("+")
    try:
        suits = SpecifierSet(specifier).contains(own, prereleases=True)
    except InvalidSpecifier:
        raise LibraryError(f'Bad requires-python "{specifier}". Write, say, ">=3.11".') from None
    if not suits:
        raise LibraryError(
            f"The job requires Python {specifier}, and howdah runs on Python {own} here. "
            "Install howdah in a Python that suits it, or change its requires-python."
        )


def _stamps(path: Path) -> Iterator[tuple[str, int, int]]:
    """Tell a file's or a project's versions apart. What a build leaves there does not count."""
    if path.is_file():
        yield stamp(path)
    for parent, folders, names in os.walk(path):
        folders[:] = sorted(
            name
            for name in folders
            if not (name.startswith(".") or name.endswith((".egg-info", "__pycache__")))
            and Path(parent, name) != path / "build"
            and not Path(parent, name, "pyvenv.cfg").exists()
        )
        yield from map(stamp, filter(Path.is_file, (Path(parent, name) for name in sorted(names))))


def _digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
