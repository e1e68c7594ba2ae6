"""Finds a job file's `# /// script` block (PEP 723). Every run asks, so this imports little."""

import codecs
import itertools
from pathlib import Path

from howdah_common.errors import UsageError


def script_block(file: Path) -> str | None:
    """Return the block's TOML, or None if the file has no block."""
    data = file.read_bytes() if file.is_file() else b""
    if b"# /// script" not in data:
        return None
    text = data.removeprefix(codecs.BOM_UTF8).decode(errors="replace")
    lines = [line.rstrip() for line in text.splitlines()]
    if "# /// script" not in lines:
        return None
    rest = lines[lines.index("# /// script") + 1 :]
    comments = list(itertools.takewhile(lambda line: line[:2] in ("#", "# "), rest))
    if "# ///" not in comments:
        raise UsageError(f"The script block of {file.name} has no end. Close it with `# ///`.")
    end = max(number for number, line in enumerate(comments) if line == "# ///")
    return "\n".join(line[2:] for line in comments[:end])
