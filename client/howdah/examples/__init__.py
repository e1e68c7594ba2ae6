"""Jobs to run as `howdah run examples:NAME`, and to copy."""

from pathlib import Path

from howdah_common.errors import UsageError

PREFIX = "examples:"


def resolve(typed: str) -> str:
    """The file that `examples:NAME` stands for. Any other job is left as it was typed."""
    if not typed.startswith(PREFIX):
        return typed
    files = {path.stem: path for path in sorted(Path(__file__).parent.glob("[!_]*.py"))}
    if (name := typed.removeprefix(PREFIX)) not in files:
        raise UsageError(f"There is no example {name!r}. They are: {', '.join(files)}.")
    return str(files[name])
