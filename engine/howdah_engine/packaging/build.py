"""Gathers a job's pickle, code and side files into its package."""

import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import IO, Any

from howdah_common.errors import PathNotFound, UsageError
from howdah_common.fs.copying import download
from howdah_common.fs.local import LocalFileSystem
from howdah_common.fs.store_paths import STORE_PREFIX
from howdah_common.fs.urls import is_url, normal_url
from howdah_common.libraries.pins import Resolution
from howdah_common.stores.resolver import Resolver
from howdah_engine.formats import Pairs
from howdah_engine.job import Definition
from howdah_engine.jobcode.job_file import is_installed
from howdah_engine.jobcode.process_settings import CODECS, read_settings, registered_codecs
from howdah_engine.jobcode.randomness import shared_states
from howdah_engine.packaging.client_variables import changed_variables
from howdah_engine.packaging.modules import files_below, imports_in_file, loaded_from, own_modules
from howdah_engine.packaging.origins import Origins
from howdah_engine.packaging.pickling import Pickled, pickle_definition
from howdah_engine.packaging.source import JobSource
from howdah_engine.protocol.package import CODE, PICKLE, PackageManifest, SideFile, write_package

# Arrow gives nanosecond times as pandas' types, so a job that names that unit needs pandas.
_NANOSECONDS = re.compile(r"""["'\[]ns["'\],]""")
_QUOTED_NAME = re.compile(r"""["']([\w-]{1,40})["']""")
_ABOUT_CODECS = re.compile("cod|enc|error", re.IGNORECASE)


def package_job(
    definition: Definition,
    source: JobSource | None,
    number: int,
    file: IO[bytes],
    libraries: Resolution | None = None,
) -> None:
    """`source` is None for a script's or a notebook's job. `number` counts a connection's jobs."""
    driver = source.module if source else sys.modules["__main__"]
    settings = read_settings()
    pickle_and_code = partial(_from_job_file, source) if source else _from_script
    pickled, code = pickle_and_code(definition, settings)
    script = [] if is_installed(driver) else [Path(vars(driver).get("__file__") or "")]
    texts = [*pickled.sources, *_texts_of([*script, *code.values()])]
    if codecs := registered_codecs(_possible_codecs(texts)):
        pickled, code = pickle_and_code(definition, settings | {CODECS: codecs})
    variables, secret_variables = changed_variables(texts, is_script=source is None)
    may_seed = any("seed" in text.lower() for text in texts)  # If not, it only drew numbers.
    manifest = PackageManifest(
        may_seed=may_seed or not any(map(Path.is_file, script)),  # A notebook's cells are unseen.
        variables=variables,
        secret_variables=secret_variables,
        seeds=shared_states() | {"job": str(number)},
        needs_pandas=_uses_nanoseconds(pickled, script, code),
        **(_job_file_fields(source, may_seed) if source else {}),
    )
    folders = [Path.cwd(), *([source.file.parent] if source else [])]
    members: dict[str, Path | bytes] = {f"{CODE}/{name}": path for name, path in code.items()}
    with ExitStack() as downloads:
        find = partial(_side_file, folders, downloads)
        side_files = [find(typed, is_archive=False) for typed in definition.job.files]
        side_files += [find(typed, is_archive=True) for typed in definition.job.archives]
        write_package(file, manifest, members | {PICKLE: pickled.data}, side_files, libraries)


def _side_file(
    folders: list[Path], downloads: ExitStack, typed: str | os.PathLike[str], is_archive: bool
) -> SideFile:
    """`typed` is `path` or `path#name`. A relative path is looked for in each of `folders`."""
    text = os.fspath(typed)
    for path, name in ((text, ""), text.rpartition("#")[::2]):
        if is_url(path) and not STORE_PREFIX.match(path):
            fs = Resolver(LocalFileSystem())
            if found := fs.find(normal_url(path)):
                place = downloads.enter_context(tempfile.TemporaryDirectory(prefix="howdah-"))
                return SideFile(download(fs, found, Path(place)), name or found.name, is_archive)
        for folder in folders if path else ():
            if (source := folder / os.path.expanduser(path)).exists():
                return SideFile(source, name or Path(os.path.normpath(source)).name, is_archive)
    raise PathNotFound(f"The side file {text} does not exist. Check the path.")


def _job_file_fields(source: JobSource, may_seed: bool) -> dict[str, Any]:
    by_driver = source.imported.seeded_by_driver()
    return {
        "entry": source.file.name,
        "import_output": source.import_output,
        "seeded_by_file": may_seed and bool(source.imported.used_generators - set(by_driver)),
        "seeded_by_driver": by_driver,
    }


def _texts_of(files: Iterable[Path]) -> list[str]:
    sources = (file for file in files if file.suffix == ".py" and file.is_file())
    return [file.read_text("utf-8", "replace") for file in sources]


def _uses_nanoseconds(pickled: Pickled, script: list[Path], code: dict[str, Path]) -> bool:
    """A package travels whole, so only those of its modules count that the job names."""
    named = {f"{name.replace('.', '/')}.py" for name in pickled.modules}
    files = [path for name, path in code.items() if "/" not in name or name in named]
    texts = [*pickled.sources, *_texts_of([*script, *files])]
    return any(map(_NANOSECONDS.search, texts))


def _possible_codecs(texts: list[str]) -> set[str]:
    lines = (line for text in texts for line in text.splitlines() if _ABOUT_CODECS.search(line))
    return {name for line in lines for name in _QUOTED_NAME.findall(line)}


def _from_job_file(
    source: JobSource, definition: Definition, settings: dict[str, Any]
) -> tuple[Pickled, dict[str, Path]]:
    origins = Origins(source.folders, source.imported)
    try:
        pickled = pickle_definition(definition, [source.module], origins, settings)
    except UsageError:
        raise
    except Exception:  # noqa: BLE001 - a user's object may raise anything.
        # A global such as a lock or a connection cannot travel, so each task imports the file.
        pickled = _pickle_or_explain(definition, [], origins, settings)
    names = [*imports_in_file(source.file), *pickled.modules]
    code: dict[str, Path] = {}
    for folder in reversed(source.folders):
        if source.is_whole_folder and folder == source.file.parent:
            code |= {str(path.relative_to(folder)): path for path in files_below(folder)}
        else:
            code |= own_modules(folder, [*names, *loaded_from(folder)])
    return pickled, code | {source.file.name: source.file}


def _from_script(
    definition: Definition, settings: dict[str, Any]
) -> tuple[Pickled, dict[str, Path]]:
    main = sys.modules["__main__"]
    folders = [] if is_installed(main) else [_import_folder(main)]
    # These are modules, such as a test's, that lie outside the script's folder and are no library.
    homes = [
        module
        for module in _modules_that_define(definition)
        if not is_installed(module) and _import_folder(module) not in folders
    ]
    folders = list(dict.fromkeys([*folders, *map(_import_folder, homes)]))
    extras = _classes_in_input(definition, [main, *homes])
    pickled = _pickle_or_explain(definition, homes, Origins(folders), settings, extras)
    code: dict[str, Path] = {}
    for folder in folders:
        code |= own_modules(folder, pickled.modules)
    return pickled, code


def _pickle_or_explain(
    definition: Definition,
    homes: list[ModuleType],
    origins: Origins,
    settings: dict[str, Any],
    extras: Sequence[type] = (),
) -> Pickled:
    try:
        return pickle_definition(
            definition, homes, origins, settings, extras, points_to_unpicklables=True
        )
    except UsageError:
        raise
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


def _import_folder(module: ModuleType) -> Path:
    """The entry of the import path that `module` came from. A notebook's is the current folder."""
    file = getattr(module, "__file__", None)
    if file is None:
        return Path.cwd()
    name = module.__spec__.name if module.__spec__ else module.__name__
    path = Path(file).resolve()
    depth = name.count(".") + (path.stem == "__init__")
    return path.parents[min(depth, len(path.parents) - 1)]
