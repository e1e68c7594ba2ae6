"""What the commands of a Streaming job depend on."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from howdah_engine.fingerprint.digests import content_of, digest_of
from howdah_engine.fingerprint.sources import Source
from howdah_engine.fingerprint.surroundings import named_files
from howdah_engine.protocol.fingerprints import Fingerprint
from howdah_engine.protocol.package import StreamingSpec
from howdah_engine.streaming.classes import Builtin, program

_LONGEST_SCRIPT_BYTES = 1 << 20
_SCRIPT_SUFFIXES = (".py", ".sh", ".awk", ".sed", ".pl", ".rb", ".js", ".R")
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
        words = set(re.findall(r"\w+", " ".join(texts))) - _NEVER_READ
        variables = sorted(item for item in os.environ.items() if item[0] in words)
        values = [*spec.environment.values(), *(value for _, value in variables)]
        code = {name: digest_of(command) for name, command in commands.items()}
        code |= {f"the script {n}": digest_of(t) for n, t in scripts.items() if n not in left_out}
        rest = {
            "the Streaming options": digest_of(options, kind),
            "the side files": digest_of(data),
            "the commands' environment": digest_of(variables),
            **named_files([*texts, *values]),
        }
        return Fingerprint(code=code, rest=rest, by_position=any(map(_POSITION.match, words)))

    return (
        side({"the mapper": spec.mapper, "the combiner": spec.combiner}, spec.reducer),
        side({"the reducer": spec.reducer}, f"{spec.mapper} {spec.combiner}"),
    )


def _script(path: Path) -> str | None:
    if not path.is_file() or path.stat().st_size > _LONGEST_SCRIPT_BYTES:
        return None
    text = path.read_bytes().decode("latin-1")
    interpreter = text.partition("\n")[0] if text.startswith("#!") else ""
    if path.suffix == ".py":
        return f"{interpreter}\n{Source(path).whole}"
    return text if interpreter or path.suffix in _SCRIPT_SUFFIXES else None


def _mentions(text: str, script: str) -> bool:
    """An import names a script without its suffix."""
    return bool(re.search(rf"(?<!\w){re.escape(Path(script).stem)}(?!\w)", text))
