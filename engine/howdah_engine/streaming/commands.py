"""Cuts a command into words by Hadoop's rule, which is not the shell's."""

import re

_WORD = re.compile(r"""'([^']*)'?|"([^"]*)"?|([^ '"]+)""")


def split_command(command: str) -> list[str]:
    """Spaces and quotes end a word, empty words vanish, and nothing is escaped or expanded."""
    return [word for parts in _WORD.findall(command) if (word := "".join(parts))]
