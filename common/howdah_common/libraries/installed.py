"""What the Python that runs howdah has installed. The folders' names tell, which is quick."""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

PLATFORM = f"{sys.platform} {os.uname().machine} {sys.implementation.cache_tag}"


def site_folders() -> list[str]:
    """The entries of the import path where libraries may be installed."""
    named = set(map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(":"))))
    return [entry for entry in sys.path if entry.endswith("-packages") or entry in named]


# These are taken before any job's environment is activated, which changes them.
BASE_FOLDERS = site_folders()
BASE_PYTHON = sys.executable
BASE_PREFIX = sys.prefix


def name_of(text: str) -> str:
    """The normal form of the name that a requirement, or a wheel's name, starts with."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", text)[0]).lower()


def distributions(folders: Iterable[str | Path]) -> dict[str, Path]:
    """Each one's `.dist-info`, by its name. As with imports, the first folder wins."""
    infos = (info for folder in folders for info in Path(folder).glob("*-*.dist-info"))
    return {name_of(info.stem.rpartition("-")[0]): info for info in reversed(list(infos))}


def versions(folders: Iterable[str | Path]) -> dict[str, str]:
    return {name: info.stem.rpartition("-")[2] for name, info in distributions(folders).items()}
