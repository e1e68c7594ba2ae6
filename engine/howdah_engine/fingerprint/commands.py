"""What the commands of a Streaming job depend on."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from howdah_engine.fingerprint.digests import content_of, digest_of
from howdah_engine.fingerprint.sources import Source
from howdah_engine.fingerprint.surroundings import (
    SYSTEM_FOLDERS,
    absolute_paths,
    is_installed,
    named_files,
)
from howdah_engine.protocol.fingerprints import Fingerprint
from howdah_engine.protocol.package import StreamingSpec
from howdah_engine.streaming.classes import Builtin, program

MAX_SCRIPTS = 200
_NAME = re.compile(r"[\w-]+")
_LONGEST_SCRIPT_BYTES = 1 << 20
_SCRIPT_SUFFIXES = (".py", ".sh", ".awk", ".sed", ".pl", ".rb", ".js", ".R")
_NOT_THE_JOBS = ("/bin/", "/usr/bin/", *SYSTEM_FOLDERS)
# A command's own `$PWD` or `$TMPDIR` is the attempt's.
_NEVER_READ = frozenset({"PWD", "OLDPWD", "TMPDIR", "SHLVL", "_"})
_POSITION = re.compile(r"mapred(uce)?_(task_(partition|id|attempt)|tip_id|job_maps|map_tasks)")


def command_sides(
    spec: StreamingSpec, files: Mapping[str, Path]
) -> tuple[Fingerprint, Fingerprint]:
    """A side has all side files but the scripts that only the other's command mentions."""
    scripts = {name: text for name, path in files.items() if (text := _script(path)) is not None}
    data = [(name, content_of(path)) for name, path in files.items() if name not in scripts]
    reducer = program("reducer", spec.reducer) if spec.reducer != "NONE" else None
    # A map prepares its output for the kind of reducer.
    kind = reducer.name if isinstance(reducer, Builtin) else bool(reducer)
    options = spec.model_dump(exclude={"mapper", "combiner", "reducer"})

    def side(commands: dict[str, str], other_commands: str) -> Fingerprint:
        texts = list(commands.values())
        left_out = {name for name in scripts if _mentions(other_commands, name)}
        texts += [text for name, text in scripts.items() if name not in left_out]
        while more := sorted(n for n in left_out if any(_mentions(text, n) for text in texts)):
            left_out.difference_update(more)
            texts += [scripts[name] for name in more]
        unshipped = _unshipped_scripts(list(commands.values()), texts, spec.environment)
        texts += unshipped.values()
        folders = {str(path.parent) for path in unshipped}
        words = set(re.findall(r"\w+", " ".join(texts))) - _NEVER_READ
        variables = sorted(item for item in os.environ.items() if item[0] in words)
        values = [*spec.environment.values(), *(value for _, value in variables)]
        code = {name: digest_of(command) for name, command in commands.items()}
        code |= {f"the script {n}": digest_of(t) for n, t in scripts.items() if n not in left_out}
        code |= {f"the script {path}": digest_of(text) for path, text in unshipped.items()}
        rest = {
            "the Streaming options": digest_of(options, kind),
            "the side files": digest_of(data),
            "the commands' environment": digest_of(variables),
            **named_files([*texts, *values, *folders]),
        }
        doubt = "a command may run too many scripts to compare" * (len(unshipped) > MAX_SCRIPTS)
        by_position = any(map(_POSITION.match, words))
        return Fingerprint(code=code, rest=rest, doubt=doubt, by_position=by_position)

    return (
        side({"the mapper": spec.mapper, "the combiner": spec.combiner}, spec.reducer),
        side({"the reducer": spec.reducer}, f"{spec.mapper} {spec.combiner}"),
    )


def _unshipped_scripts(
    commands: list[str], texts: list[str], variables: Mapping[str, str]
) -> dict[Path, str]:
    """Those that run where they lie, and those that they mention beside them or on PYTHONPATH."""
    variables = {**os.environ, **variables}
    words = set(re.findall(r"[\w.-]+", " ".join(commands)))
    programs = filter(None, (shutil.which(word, path=variables.get("PATH")) for word in words))
    named = (os.path.realpath(p) for p in [*absolute_paths(texts), *programs] if "\0" not in p)
    pending = {Path(path) for path in named if not path.startswith(_NOT_THE_JOBS)}
    folders = {Path(each) for each in variables.get("PYTHONPATH", "").split(":") if each[:1] == "/"}
    found: dict[Path, str] = {}
    seen: set[Path] = set()
    words, listing = set(_NAME.findall(" ".join(texts))), cache(_listing)
    while len(found) <= MAX_SCRIPTS:
        seen |= pending
        for path in sorted(pending):
            if len(found) <= MAX_SCRIPTS and (text := _script(path)) is not None:
                found[path] = text
                folders.add(path.parent)
                words.update(_NAME.findall(text))
        inside = ((f, name) for f in folders if not is_installed(str(f)) for name in listing(f))
        pending = {f / name for f, name in inside if name.partition(".")[0] in words} - seen
        if not pending:
            break
        # Links are left out, since one may lead back up.
        packages = {path for path in pending if os.path.isdir(path) and not os.path.islink(path)}
        folders |= packages
        pending |= {package / "__init__.py" for package in packages}
    return found


def _listing(folder: Path) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder)
    return []


def _script(path: Path) -> str | None:
    is_readable = os.path.isfile(path) and os.access(path, os.R_OK)
    if not is_readable or path.stat().st_size > _LONGEST_SCRIPT_BYTES:
        return None
    text = path.read_bytes().decode("latin-1")
    interpreter = text.partition("\n")[0] if text.startswith("#!") else ""
    if path.suffix == ".py":
        return f"{interpreter}\n{Source(path).whole}"
    return text if interpreter or path.suffix in _SCRIPT_SUFFIXES else None


def _mentions(text: str, script: str) -> bool:
    """An import names a script without its suffix."""
    return bool(re.search(rf"(?<!\w){re.escape(Path(script).stem)}(?!\w)", text))
