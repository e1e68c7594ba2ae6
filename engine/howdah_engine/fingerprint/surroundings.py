"""Digests of what surrounds a job's code: its libraries, its settings and the files it names."""

import csv  # noqa: F401
import decimal  # noqa: F401
import glob
import locale  # noqa: F401
import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from itertools import islice, product
from pathlib import Path
from typing import Any

import howdah_engine
from howdah_common import VERSION
from howdah_common.conf.properties import Conf
from howdah_common.libraries.installed import PLATFORM, site_folders
from howdah_engine.fingerprint.digests import content_of, digest_of, version_of
from howdah_engine.jobcode.process_settings import read_settings
from howdah_engine.protocol.map_output import MAP_OUTPUT_VERSION

MAX_FILES = 10_000
SYSTEM_FOLDERS = ("/dev/", "/proc/", "/sys/")
# These say how and where a job runs, or show in its plan. Any other may shape its results.
_OPERATIONAL = re.compile(
    r"(howdah|dfs|fs|hadoop|yarn)\.(?!job\.(reuse|gpus)$)"  # Those two can change a result.
    r"|mapreduce\.(jobtracker|tasktracker|jobhistory|task\.(timeout|userlog|io\.sort))"
    r"|mapreduce\.(map|reduce)\.(memory|maxattempts|speculative|shuffle|java|cpu)"
    r"|mapreduce\.job\.(name|priority|queuename|reduces|running|userlog|max\.map|maxtaskfailures)"
    r"|mapreduce\.job\.reduce\.slowstart|mapreduce\.input\.fileinputformat\.split\."
)
# What follows a `>` is written, and what follows a `#!` is an interpreter.
ABSOLUTE_PATH = re.compile(r"(?<![\w/.>!~})*-])(?<!> )/[^\s'\"`:;,|&<>()\\\0]+")
_FILE_NAME = re.compile(r"(?:[\w*=-]+/)*[\w*][\w*.=-]*")
_STANDARD_LIBRARY = (f"{sysconfig.get_path('stdlib')}/", "<frozen ")
_INSTALLED = re.compile(r"/(site|dist)-packages(/|$)")
_HOWDAH = re.compile(r"howdah(_(blockstore|common|engine|jobtracker|tasktracker))?(\.|$)")


def is_howdahs_module(name: str) -> bool:
    """A user's own may be called `howdah_jobs`."""
    return bool(_HOWDAH.match(name))


def is_installed(file: str) -> bool:
    return file.startswith(_STANDARD_LIBRARY) or bool(_INSTALLED.search(file))


def is_operational(setting: str) -> bool:
    return bool(_OPERATIONAL.match(setting))


def settings_of(conf: Conf, other_side: str) -> dict[str, str]:
    others = f"mapreduce.{other_side}.env"
    return {
        n: v for n, v in sorted(conf.items()) if not (is_operational(n) or n.startswith(others))
    }


def process_settings(sent: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """The client sends only the settings of modules that it has loaded, which varies.

    So this module imports those whose defaults are not empty, and theirs fill the gaps.
    """
    settings = read_settings() | dict(sent)
    if not any(action == "error" for action, *_ in settings["warnings"]):
        del settings["warnings"]
    return sorted(item for item in settings.items() if item[1] and item[0] != "sys:recursion")


def locale_and_zone() -> str:
    """The C library reads these variables, where no attempt can note it."""
    names = ("LANG", "LC_", "TZ")
    return digest_of(sorted((n, os.environ[n]) for n in os.environ if n.startswith(names)))


def howdah_and_python() -> str:
    """In a checkout, the engine may change while its version does not."""
    [folder], files = howdah_engine.__path__, []
    for parent, folders, names in () if "/site-packages/" in folder else os.walk(folder):
        folders[:] = set(folders) - {"__pycache__"}
        files += [(name, os.stat(f"{parent}/{name}").st_mtime_ns) for name in names]
    return digest_of(VERSION, MAP_OUTPUT_VERSION, sys.version, PLATFORM, sorted(files))


def installed_libraries() -> str:
    """One that came from a folder or a repository may have changed under the same version."""
    found = []
    for folder in filter(os.path.isdir, site_folders()):
        for name in sorted(os.listdir(folder)):
            if name.endswith(("-info", ".egg", ".egg-link")):
                is_direct = os.access(f"{folder}/{name}/direct_url.json", os.F_OK)
                found.append((name, is_direct and content_of(Path(folder, name, "RECORD"))))
    return digest_of(found)


def absolute_paths(texts: Iterable[str]) -> set[str]:
    paths: set[str] = set()
    for text in texts:
        if "/" in text:
            paths.update(ABSOLUTE_PATH.findall(text), [text] * text.startswith("/"))
    return paths


def named_files(texts: Iterable[str]) -> dict[str, str]:
    """Versions of the files that `texts` name. Compiled code reads them unseen.

    One text may name a folder in full, and another a file in that.
    """
    texts = set(texts)
    paths = absolute_paths(texts)
    if folders := sorted(path for path in paths if path.strip("/") and os.path.isdir(path)):
        names = {name for text in texts for name in _FILE_NAME.findall(text)}
        # A bare star is more likely a query's than a pattern.
        likeliest = sorted((n for n in names if n.strip("*")), key=lambda n: ("." not in n, n))
        pairs = islice(product(likeliest, folders), MAX_FILES)
        paths.update(os.path.join(folder, name) for name, folder in pairs)
    for pattern in [path for path in paths if re.match(r"/\w[^*\0]*/[^\0]*\*", path)]:
        paths.update(islice(glob.iglob(pattern, recursive=True), MAX_FILES))
    files = (path for path in paths if os.path.isfile(path) and not path.startswith(SYSTEM_FOLDERS))
    versions = [(path, version_of(path)) for path in sorted(files)]
    return {"a file that the job names": digest_of(versions)} if versions else {}
