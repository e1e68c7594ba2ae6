"""Tiny libraries for jobs to require, and an index that serves them."""

import base64
import hashlib
import os
import sysconfig
import threading
import venv
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import distribution
from pathlib import Path


def make_wheel(folder, name, version="1.0", requires=(), files=None):
    """By default it holds one module, of its own name, with its `VERSION`."""
    stem = f"{name.replace('-', '_')}-{version}"
    needs = "".join(f"Requires-Dist: {need}\n" for need in requires)
    members = {
        **(files or {f"{name}.py": f"VERSION = {version!r}\n"}),
        f"{stem}.dist-info/METADATA": (
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
        ),
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{stem}.dist-info/RECORD": "",
    }
    members[f"{stem}.dist-info/RECORD"] = "".join(f"{member},,\n" for member in members)
    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for member, text in members.items():
            archive.writestr(member, text)
    return wheel


def wheel_of_installed(folder, name, version=None):
    """Pack a pure-Python library of this environment, maybe as another version."""
    found = distribution(name)
    files = {str(file): file.read_text() for file in found.files if file.suffix == ".py"}
    return make_wheel(folder, name, version or found.version, found.requires or (), files)


def python_lacking(folder, *names):
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not (path.name.startswith(names) or path.suffix == ".pth"):
            (site / path.name).symlink_to(path)
    return folder / "bin/python"


def own_settings(folder):
    """Variables that keep the machine's own index settings and caches out of a test."""
    unset = {name: "" for name in os.environ if name.startswith("PIP_")}
    return unset | {
        "PIP_CONFIG_FILE": os.devnull,
        "UV_NO_CONFIG": "1",
        "HOWDAH_CACHE_DIR": str(folder / "cache"),
    }


class Index:
    """Serves a folder of wheels as PyPI does, to those who give `login`."""

    def __init__(self, folder, login):
        self.folder, self.login = folder, login
        self.asked = []  # The paths that were served.
        self.is_open = threading.Event()  # While it is clear, downloads hang.
        self.is_open.set()
        self.is_holding = threading.Event()

    def url(self, login=None):
        login = self.login if login is None else login
        return f"http://{login}{'@' if login else ''}127.0.0.1:{self.port}/simple"


class _Handler(SimpleHTTPRequestHandler):
    def __init__(self, index, *args):
        self.index = index
        super().__init__(*args, directory=index.folder)

    def do_GET(self):
        index, name = self.index, self.path.strip("/").rpartition("/")[2]
        expected = f"Basic {base64.b64encode(index.login.encode()).decode()}"
        if index.login and self.headers["Authorization"] != expected:
            return self.send_error(401)
        index.asked.append(self.path)
        if name.endswith(".whl.metadata"):
            with zipfile.ZipFile(index.folder / name.removesuffix(".metadata")) as wheel:
                [member] = (each for each in wheel.namelist() if each.endswith("/METADATA"))
                return self._send(wheel.read(member))
        if name.endswith(".whl"):
            if not index.is_open.is_set():
                index.is_holding.set()
            index.is_open.wait()
            return super().do_GET()
        links = [
            f'<a href="/{wheel.name}#sha256={hashlib.sha256(wheel.read_bytes()).hexdigest()}" '
            f'data-core-metadata="true">{wheel.name}</a>'
            for wheel in index.folder.glob(f"{name.replace('-', '_')}-*.whl")
        ]
        return self._send("".join(links).encode()) if links else self.send_error(404)

    def _send(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@contextmanager
def serving(folder, login=""):
    index = Index(folder, login)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, index)) as server:
        server.handle_error = lambda *_: None  # Tests kill clients.
        index.port = server.server_port
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield index
        finally:
            index.is_open.set()
            server.shutdown()
