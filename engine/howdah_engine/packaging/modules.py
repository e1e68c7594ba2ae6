"""Finds the modules that a job imports from its own folder."""

import dis
import re
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from types import CodeType, ModuleType

from howdah_engine.jobcode.job_file import MODULE_NAME, is_installed
from howdah_engine.protocol.package import walk_folder

_IMPORT_NAME = bytes([dis.opmap["IMPORT_NAME"]])


def imports_in(code: CodeType, package: str = "") -> Iterator[str]:
    """The modules that `code` imports, in its functions too. A relative import gives `package`."""
    if _IMPORT_NAME in code.co_code[::2]:
        ops = [op for op in dis.get_instructions(code) if op.opname != "EXTENDED_ARG"]
        for level, op in zip(ops, ops[2:], strict=False):
            if op.opname == "IMPORT_NAME":
                yield package if level.argval else op.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from imports_in(constant, package)


def imports_in_file(file: Path) -> list[str]:
    return _imports_in_source(file.read_bytes(), str(file))


@lru_cache(1024)  # Each job of a driver would compile all of its modules again.
def _imports_in_source(source: bytes, path: str) -> list[str]:
    try:
        return list(imports_in(compile(source, path, "exec", dont_inherit=True)))
    except (SyntaxError, ValueError):
        return []  # It travels all the same, and a task that imports it reports the error.


def own_modules(folder: Path, names: Iterable[str]) -> dict[str, Path]:
    """The files in `folder` that importing `names` can reach, by their paths within it."""
    files: dict[str, Path] = {}
    pending, seen = list(names), {"", "howdah", *sys.stdlib_module_names}
    while pending:
        top = pending.pop().partition(".")[0]
        if top in seen:
            continue
        seen.add(top)
        for file in _files_of(folder, top):
            files[str(file.relative_to(folder))] = file
            if file.suffix == ".py":
                pending.extend(imports_in_file(file))
    return files


def loaded_from(folder: Path) -> list[str]:
    """Top-level modules that were imported from `folder`, by whatever means."""
    start = str(folder)
    return [
        name
        for name, module in list(sys.modules.items())
        if getattr(module, "__dict__", {}).get("__file__")
        in (f"{start}/{name}.py", f"{start}/{name}/__init__.py")
    ]


def loaded_below(folders: Iterable[Path]) -> list[ModuleType]:
    """The user's own modules that were imported from there, less what pip has put beside them."""
    folders = list(folders)
    starts = tuple(f"{start}/" for folder in folders for start in (folder, folder.resolve()))
    records = (record for folder in folders for record in folder.glob("*.dist-info/RECORD"))
    lines = (line for record in records for line in record.read_text().splitlines())
    libraries = {"__main__", MODULE_NAME, *(re.split(r"[/.,]", line)[0] for line in lines)}
    return [
        module
        for name, module in list(sys.modules.items())
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(starts)
        and name.partition(".")[0] not in libraries
        and name == module.__name__
        and not is_installed(module)
    ]


def reachable(modules: Iterable[ModuleType], names: Iterable[str]) -> set[str]:
    """The names of those `modules` that importing `names` can load, going by their source."""
    left, found = {module.__name__: module for module in modules}, set()
    pending = list(names)
    while pending:
        wanted = f"{pending.pop()}."
        for name in [n for n in left if wanted.startswith(f"{n}.") or n.startswith(wanted)]:
            found.add(name)
            if (file := Path(left.pop(name).__file__ or "")).suffix == ".py" and file.is_file():
                # A relative import, or one through importlib, may load any module of the package.
                top = name.partition(".")[0]
                pending += [top if n in ("", "importlib") else n for n in imports_in_file(file)]
    return found


def files_below(folder: Path) -> Iterator[Path]:
    """All of a folder of code, less hidden files, caches and virtual environments."""
    for parent, folders, names in walk_folder(folder):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".")
            and name != "__pycache__"
            and not Path(parent, name, "pyvenv.cfg").exists()
        )
        files = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(Path.is_file, files)


def _files_of(folder: Path, top: str) -> Iterable[Path]:
    package = folder / top
    if (package / "__init__.py").is_file():
        return files_below(package)
    if (module := folder / f"{top}.py").is_file():
        return [module]
    # With no __init__.py it may be a folder of data that happens to have a module's name.
    return (file for file in files_below(package) if file.suffix == ".py")
