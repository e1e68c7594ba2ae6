"""Gathers a job's pickle, code and side files into its package."""

import os
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import IO

from howdah.packaging.modules import files_below, imports_in_file, loaded_from, own_modules
from howdah.packaging.pickling import Pickled, pickle_definition
from howdah.packaging.source import JobSource
from howdah_common.errors import PathNotFound, UsageError
from howdah_engine.formats import Pairs
from howdah_engine.loading import Definition
from howdah_engine.package import CODE, PICKLE, Manifest, SideFile, write_package


def package_job(definition: Definition, source: JobSource | None, file: IO[bytes]) -> None:
    """`source` is None for a job that a script or a notebook made."""
    if source:
        pickled, code = _from_job_file(definition, source)
        manifest = Manifest(entry=source.file.name, import_output=source.import_output)
    else:
        pickled, code = _from_script(definition)
        manifest = Manifest()
    folders = [Path.cwd(), *([source.file.parent] if source else [])]
    side_files = [
        *(side_file(typed, folders) for typed in definition.job.files),
        *(side_file(typed, folders, is_archive=True) for typed in definition.job.archives),
    ]
    members: dict[str, Path | bytes] = {f"{CODE}/{name}": path for name, path in code.items()}
    write_package(file, manifest, members | {PICKLE: pickled.data}, side_files)


def side_file(
    typed: str | os.PathLike[str], folders: list[Path], is_archive: bool = False
) -> SideFile:
    """`typed` is `path` or `path#name`. A relative path is looked for in each of `folders`."""
    text = os.fspath(typed)
    for path, name in ((text, ""), text.rpartition("#")[::2]):
        for folder in folders if path else ():
            if (source := folder / os.path.expanduser(path)).exists():
                return SideFile(source, name or Path(os.path.normpath(source)).name, is_archive)
    raise PathNotFound(f"The side file {text} does not exist. Check the path.")


def _from_job_file(definition: Definition, source: JobSource) -> tuple[Pickled, dict[str, Path]]:
    try:
        pickled = pickle_definition(definition, [source.module], source.folders)
    except Exception:  # noqa: BLE001 - a user's object may raise anything.
        # A global such as a lock or a connection cannot travel, so each task imports the file.
        pickled = _pickle_or_explain(definition, [], source.folders)
    names = [*imports_in_file(source.file), *pickled.modules]
    code: dict[str, Path] = {}
    for folder in reversed(source.folders):
        if source.is_whole_folder and folder == source.file.parent:
            code |= {str(path.relative_to(folder)): path for path in files_below(folder)}
        else:
            code |= own_modules(folder, [*names, *loaded_from(folder)])
    return pickled, code | {source.file.name: source.file}


def _from_script(definition: Definition) -> tuple[Pickled, dict[str, Path]]:
    main = sys.modules["__main__"]
    folders = [] if _is_installed(main) else [_import_folder(main)]
    # Such as a test module, which lies outside the script's folder and is no library either.
    homes = [
        module
        for module in _modules_that_define(definition)
        if not _is_installed(module) and _import_folder(module) not in folders
    ]
    folders = list(dict.fromkeys([*folders, *map(_import_folder, homes)]))
    extras = _classes_in_input(definition, [main, *homes])
    pickled = _pickle_or_explain(definition, homes, folders, extras)
    code: dict[str, Path] = {}
    for folder in folders:
        code |= own_modules(folder, pickled.modules)
    return pickled, code


def _pickle_or_explain(
    definition: Definition,
    homes: list[ModuleType],
    folders: list[Path],
    extras: Sequence[type] = (),
) -> Pickled:
    try:
        return pickle_definition(definition, homes, folders, extras)
    except Exception as error:  # noqa: BLE001 - a user's object may raise anything.
        raise UsageError(
            f"The job cannot be sent to its tasks: {error}. Its functions use such an object from "
            "outside themselves. Make the mapper or reducer a class, and make the object in its "
            "__init__, which runs once in each task."
        ) from None


def _modules_that_define(definition: Definition) -> Iterator[ModuleType]:
    job = definition.job
    parts = [
        *vars(job).values(),
        *job.outputs.values(),
        *(part for override in definition.inputs for part in (override.format, override.mapper)),
    ]
    names = {getattr(getattr(part, "func", part), "__module__", None) for part in parts}
    return (sys.modules[name] for name in names if name in sys.modules)


def _classes_in_input(definition: Definition, modules: list[ModuleType]) -> list[type]:
    """An earlier job's pairs may hold objects of a class that this job never names."""
    formats = (override.format or definition.job.input_format for override in definition.inputs)
    if not any(isinstance(input_format, Pairs) for input_format in formats):
        return []
    return [
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == module.__name__
    ]


def _is_installed(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None)
    if module.__name__.partition(".")[0].partition("_")[0] == "howdah":
        return True
    if file is None:
        return module.__name__ != "__main__"
    folders = (sysconfig.get_path(name) for name in ("stdlib", "scripts"))
    return "site-packages" in Path(file).parts or any(map(Path(file).is_relative_to, folders))


def _import_folder(module: ModuleType) -> Path:
    """The entry of the import path that `module` came from. A notebook's is the current folder."""
    file = getattr(module, "__file__", None)
    if file is None:
        return Path.cwd()
    name = module.__spec__.name if module.__spec__ else module.__name__
    path = Path(file).resolve()
    depth = name.count(".") + (path.stem == "__init__")
    return path.parents[min(depth, len(path.parents) - 1)]
