"""Makes a package of an uploaded Python job, without running or unpickling any of it.

The plan attempt imports the job. What a look at the syntax tree can tell is refused here, at once.
"""

import ast
import hashlib
import io
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from howdah_common.errors import UsageError
from howdah_common.libraries.credentials import refuse_credentials
from howdah_common.libraries.script_block import script_block
from howdah_engine.protocol.archives import unpack_archive
from howdah_engine.protocol.package import (
    CODE,
    FOLDER_ENTRY,
    PackageManifest,
    SideFile,
    check_name,
    refusal_of_driver,
    top_of,
    write_package,
)

# Parsing holds the interpreter's lock. A larger job file is left for the plan to judge.
MAX_PARSED_BYTES = 256 << 10
MAX_UNPACKED_BYTES = 1 << 30


@dataclass(frozen=True)
class Upload:
    name: str
    content: IO[bytes]
    is_archive: bool = False

    @classmethod
    def of_text(cls, name: str, text: str) -> Self:
        return cls(name, io.BytesIO(text.encode(errors="surrogatepass")))

    def digest(self) -> str:
        digest = hashlib.sha256(repr((self.name, self.is_archive)).encode())
        while chunk := self.content.read(1 << 20):
            digest.update(chunk)
        self.content.seek(0)
        return digest.hexdigest()


def save_upload(upload: Upload, folder: Path) -> Path:
    check_name(upload.name)
    path = folder / upload.name
    if not upload.name.isprintable() or len(upload.name.encode()) > 255:
        raise UsageError(f"{upload.name!r:.300} cannot name a file. Use a short, plain name.")
    if path.exists():
        raise UsageError(f"Two of the files are named {upload.name}. Rename one.")
    folder.mkdir(exist_ok=True)
    with path.open("wb") as file:
        shutil.copyfileobj(upload.content, file, 1 << 20)
    path.chmod(0o755)  # A form does not say which files are scripts.
    return path


def check_requirements_file(name: str, side_files: list[SideFile]) -> None:
    found = [each.source for each in side_files if each.name == name and not each.is_archive]
    if not found:
        raise UsageError(f"`requirements` names {name!r:.300}, which is no side file. Send it too.")
    refuse_credentials(found[0].read_text("utf-8", "replace"), name)


def write_python_package(
    file: IO[bytes],
    upload: Upload,
    side_files: list[SideFile],
    scratch: Path,
    requirements_file: str,
) -> None:
    saved = save_upload(upload, scratch)
    if saved.suffix == ".jar":
        raise UsageError(f"{saved.name} is a Java jar, and howdah has no JVM. Send a .py or .zip.")
    if saved.suffix in (".zip", ".pyz") or zipfile.is_zipfile(saved):
        unpacked = scratch.with_name("unpacked")
        unpack_archive(saved, unpacked, f"{saved.stem}.zip", MAX_UNPACKED_BYTES)
        entry = top_of(unpacked) / FOLDER_ENTRY
        if not entry.is_file():
            raise UsageError(f"{saved.name} has no {FOLDER_ENTRY}. Add one that defines the job.")
    else:
        entry = saved
    if entry.stat().st_size <= MAX_PARSED_BYTES:
        _check_source(entry)
    refuse_credentials(script_block(entry) or "", f"The script block of {entry.name}")
    manifest = PackageManifest(entry=entry.name, requirements_file=requirements_file)
    write_package(file, manifest, {CODE: entry.parent}, side_files)


def _check_source(path: Path) -> None:
    try:
        tree = ast.parse(path.read_bytes(), path.name)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise UsageError(f"{path.name} is not valid Python: {error}.") from None
    mains = [n for n in tree.body if isinstance(n, ast.FunctionDef) and n.name == "main"]
    if mains and not mains[-1].decorator_list and _takes_two(mains[-1].args):
        raise refusal_of_driver(path.name)


def _takes_two(arguments: ast.arguments) -> bool:
    positional = len(arguments.posonlyargs) + len(arguments.args)
    return (
        positional - len(arguments.defaults) <= 2
        and (positional >= 2 or arguments.vararg is not None)
        and None not in arguments.kw_defaults
    )
