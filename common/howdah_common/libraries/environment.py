"""A job's environment: its pinned libraries, laid over what the node's own Python has.

It is a virtual environment that holds only the pins that the node lacks. Its import path goes on
into the node's own folders, so howdah, and any library that the job does not list, are the node's.
"""

import importlib
import os
import site
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path

from howdah_common.libraries.installed import BASE_FOLDERS, distributions, site_folders, versions


class Environment:
    def __init__(self, folder: Path, close: Callable[[], None] = lambda: None) -> None:
        self.folder = folder
        self.close = close  # The cache keeps the environment until this is called.
        self.python = folder / "bin/python"
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))

    @property
    def replaces_any(self) -> bool:
        """Whether it has its own copy of a library that the node has, and may have loaded."""
        return not distributions([self.site]).keys().isdisjoint(distributions(BASE_FOLDERS))

    def clashes(self) -> list[str]:
        """The libraries of which this process has loaded another version. It is too late for it."""
        own, found = versions([self.site]), []
        files = {
            n: getattr(m, "__dict__", {}).get("__file__") for n, m in sys.modules.copy().items()
        }
        for name, info in distributions([self.site]).items():
            paths = (info / "RECORD").read_text("utf-8").splitlines()
            tops = {path.partition("/")[0].partition(".")[0] for path in paths}
            loaded = (Path(file) for top in tops - {"_distutils_hack"} if (file := files.get(top)))
            homes = {file.parents[file.stem == "__init__"] for file in loaded}
            if versions(homes).get(name, own[name]) != own[name]:
                found.append(name)
        return found

    def activate(self) -> None:
        """Have this process import the libraries in preference to the node's own."""
        if str(self.site) not in sys.path:
            before = list(sys.path)
            place = min(map(before.index, site_folders()), default=len(before))
            site.addsitedir(str(self.site))
            added = [entry for entry in sys.path if entry not in before]
            sys.path[:] = [*before[:place], *added, *before[place:]]
            importlib.invalidate_caches()

    def enter(self) -> None:
        """Activate it for the programs that this process starts too."""
        self.activate()
        sys.executable = str(self.python)
        sys.prefix = sys.exec_prefix = os.environ["VIRTUAL_ENV"] = str(self.folder)
        # A library that the node already had keeps its commands beside the node's Python.
        sites = (folder for folder in BASE_FOLDERS if folder.endswith("-packages"))
        beside = (os.path.normpath(f"{folder}/../../../bin") for folder in sites)
        path = [str(self.python.parent), os.environ.get("PATH", os.defpath), *beside]
        os.environ["PATH"] = os.pathsep.join(path)
