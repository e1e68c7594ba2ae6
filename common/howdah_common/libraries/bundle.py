"""A machine's own howdah as one zip, and what another machine makes of it.

The zip is importable. `howdah.launch.bootstrap` runs `main` from it, on a Python that may have
nothing but the standard library.
"""

import hashlib
import io
import json
import sys
from collections.abc import Iterable
from dataclasses import asdict
from importlib.machinery import PathFinder
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from howdah_common.errors import HowdahError
from howdah_common.libraries.building import open_environment
from howdah_common.libraries.caller import Caller
from howdah_common.libraries.installed import BASE_FOLDERS, PLATFORM, distributions, name_of
from howdah_common.libraries.pins import Pins

FORMAT_VERSION = 1
DESCRIPTION = "howdah-bundle.json"
PACKAGES = (
    "howdah",
    "howdah_tasktracker",
    "howdah_jobtracker",
    "howdah_engine",
    "howdah_blockstore",
    "howdah_common",
)


def make_bundle(without_extras: Iterable[str] = ("ray",)) -> bytes:
    """howdah's files, with pins for its dependencies and for those of its installed extras."""
    from howdah_common.libraries.own import howdah_distribution, own_dependencies

    files, howdah = _own_files(), howdah_distribution()
    needed = own_dependencies(without_extras)
    description = {
        "version": FORMAT_VERSION,
        "python": "{}.{}".format(*sys.version_info),
        "digest": _digest(files),
        "pins": asdict(Pins([f"{n}=={needed[n].version}" for n in sorted(needed)], PLATFORM)),
    }
    data = io.BytesIO()
    with ZipFile(data, "w", ZIP_DEFLATED, compresslevel=1) as bundle:
        bundle.writestr(DESCRIPTION, json.dumps(description))
        for name in ("METADATA", "entry_points.txt"):
            text = howdah.read_text(name) or ""
            bundle.writestr(f"howdah-{howdah.version}.dist-info/{name}", text)
        for name, content in files.items():
            bundle.writestr(name, content)
    return data.getvalue()


def main(path: str) -> None:
    """Print the path of a Python that has the howdah in the bundle at `path`."""
    sys.path.remove(path)  # What follows must see only what this machine has.
    with ZipFile(path) as bundle:
        description = json.loads(bundle.read(DESCRIPTION))
    pins, digest = Pins(**description["pins"]), description["digest"]
    has_dependencies = distributions(BASE_FOLDERS).keys() >= set(map(name_of, pins.lines))
    if has_dependencies and _digest(_own_files()) == digest:
        print(sys.executable)
        return
    try:
        environment = open_environment(pins, Path(), Caller(), howdah=(digest, Path(path)))
    except HowdahError as error:
        sys.exit(
            f"This machine lacks the client's howdah, and cannot install what it needs. {error}"
        )
    print(environment.python)


def _own_files() -> dict[str, bytes]:
    files = {}
    for package in PACKAGES:
        spec = PathFinder.find_spec(package)
        for folder in map(Path, spec.submodule_search_locations or () if spec else ()):
            for file in sorted(folder.rglob("*")):
                name = file.relative_to(folder.parent)
                if file.is_file() and not any(
                    p.startswith((".", "__pycache__")) for p in name.parts
                ):
                    files[str(name)] = file.read_bytes()
    return files


def _digest(files: dict[str, bytes]) -> str:
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    return hashlib.sha256(json.dumps(digests).encode()).hexdigest()
