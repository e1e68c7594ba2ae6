"""Where libraries come from: pip's settings, a job's own, and how uv is told of them."""

import configparser
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from string import Template
from urllib.parse import unquote, urlsplit

from howdah_common.errors import UsageError
from howdah_common.libraries.credentials import public
from howdah_common.libraries.installed import BASE_PREFIX

Options = dict[str, list[str]]  # The values of pip's options, by their long names.

_VARIABLES = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "trusted-host": "UV_INSECURE_HOST",
    "constraint": "UV_CONSTRAINT",
    "keyring-provider": "UV_KEYRING_PROVIDER",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}
FLAGS = ("no-index", "pre")
_LISTS = ("only-binary", "no-binary")
OPTIONS = (*_VARIABLES, "find-links", *FLAGS, *_LISTS)


class Indexes:
    """A job's options come first, then uv's variables, then pip's variables and files.

    URLs reach uv in variables: they may hold a password, and all users can read a command line.
    """

    def __init__(self, variables: Mapping[str, str], job: Options) -> None:
        pip = _pip_options(variables)
        # A TaskTracker's own variables hold the cluster's token, and these do not.
        job = {n: [Template(v).safe_substitute(variables) for v in job[n]] for n in job}
        self.variables = {
            **{_VARIABLES[name]: " ".join(pip[name]) for name in _VARIABLES.keys() & pip.keys()},
            **variables,
        }
        if "UV_DEFAULT_INDEX" in variables:
            self.variables["UV_INDEX_URL"] = self.variables.pop("UV_DEFAULT_INDEX")
        for name in _VARIABLES.keys() & job.keys():
            machines = self.variables.get(_VARIABLES[name], "").split()
            is_one = name == "index-url"
            self.variables[_VARIABLES[name]] = " ".join(
                job[name][-1:] if is_one else job[name] + machines
            )
        if "extra-index-url" in pip | job:  # Unlike pip, uv would stop at the first with the name.
            self.variables.setdefault("UV_INDEX_STRATEGY", "unsafe-first-match")

        links = [*job.get("find-links", []), *self.variables.pop("UV_FIND_LINKS", "").split(",")]
        links = list(filter(None, links + pip.get("find-links", [])))
        # As with pip, a folder that this machine lacks is passed over.
        self.folders = [path for link in links if (path := local_path(link)) and path.exists()]
        for link in [link for link in links if not local_path(link)]:
            self.add_link(link)
        for folder in self.folders:
            self.add_link(folder.as_uri())

        both = pip | job
        self.arguments = [f"--{name}" for name in FLAGS if _is_on(both.get(name, ["no"]))]
        self.arguments += (f"--{name}={each}" for name in _LISTS for each in both.get(name, []))

    def add_link(self, url: str) -> None:
        earlier = self.variables.get("UV_FIND_LINKS")
        self.variables["UV_FIND_LINKS"] = f"{earlier},{url}" if earlier else url

    def files(self) -> list[Path]:
        """The files that settings come from."""
        configured = self.variables.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        files = [Path(configured, "uv/uv.toml"), Path("/etc/uv/uv.toml"), Path("pyproject.toml")]
        files += (folder / "uv.toml" for folder in (Path.cwd(), *Path.cwd().parents))
        for name in ("PIP_CONFIG_FILE", "UV_CONFIG_FILE", "UV_CONSTRAINT", "UV_OVERRIDE"):
            files += map(Path, self.variables.get(name, "").split())
        return [file for file in files if os.access(file, os.R_OK) and file.is_file()]

    def shown(self, text: str) -> str:
        """Hide logins, and the indexes' paths too, where some of them keep a token."""
        text = public(text)
        settings = (value for name, value in self.variables.items() if name.startswith("UV_"))
        for host, path in re.findall(r"(https?://[^/\s]+)(/[^\s,]+)", public(" ".join(settings))):
            if private := path.rstrip("/").removesuffix("/simple"):
                text = text.replace(host + private, f"{host}/...")
        return text

    def identity(self) -> object:
        """A value that changes when the settings do, or the files in a folder of wheels."""
        names = sorted(name for name in self.variables if name.startswith("UV_"))
        files = self.files()
        files += (file for folder in self.folders for file in (folder, *sorted(folder.glob("*"))))
        settings = [(name, self.variables[name]) for name in names]
        return [settings, self.arguments, [stamp(file) for file in files if file.is_file()]]


def stamp(file: Path) -> tuple[str, int, int]:
    status = file.stat()
    return str(file.absolute()), status.st_size, status.st_mtime_ns


def local_path(text: str, folder: Path = Path()) -> Path | None:
    """The path that a path or a `file:` URL names. Any other URL gives None."""
    if text.startswith("file:"):
        text = unquote(urlsplit(text).path)
    return None if "://" in text else (folder / os.path.expanduser(text)).absolute()


def _is_on(values: list[str]) -> bool:
    return "".join(values).lower() not in ("0", "no", "n", "false", "f", "off")


def _pip_options(variables: Mapping[str, str]) -> Options:
    parser = configparser.RawConfigParser(strict=False)
    for file in _pip_files(variables):
        try:
            parser.read(file, encoding="utf-8")
        except (configparser.Error, ValueError):  # Its text would show the line, password and all.
            raise UsageError(f"{file} is malformed. `pip config list` shows where.") from None
    found = [
        item for name in ("global", "install") if name in parser for item in parser.items(name)
    ]
    found += ((name[4:], value) for name, value in variables.items() if name.startswith("PIP_"))
    options = {name.lower().replace("_", "-"): value.split() for name, value in found if value}
    return {name: values for name, values in options.items() if name in OPTIONS}


def _pip_files(variables: Mapping[str, str]) -> list[str]:
    """In the order in which pip reads them: a later one overrides an earlier."""
    named = variables.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    system = (variables.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    user = [variables.get("XDG_CONFIG_HOME") or "~/.config"]
    if sys.platform == "darwin":
        system.append("/Library/Application Support")
        user.append("~/Library/Application Support")
    files = [*(f"{folder}/pip/pip.conf" for folder in system), "/etc/pip.conf"]
    if not os.path.exists(named):
        files += ["~/.pip/pip.conf", *(f"{folder}/pip/pip.conf" for folder in user)]
    return list(map(os.path.expanduser, [*files, f"{BASE_PREFIX}/pip.conf", named]))
