"""Keeps passwords out of the settings that a cluster shows."""

import re
from collections.abc import Mapping

MASK = "••••••"
_SECRET_WORD = r"""(?: pass(?:word|wd|phrase) | pwd | secret | token(?!i[sz]) | credentials?
    | authorization | (?:api|access|account|private)[._-]?key | (?<![a-z])(?:pass|pw)(?![a-z]) )"""
_SECRET_NAME = re.compile(_SECRET_WORD, re.IGNORECASE | re.VERBOSE)
_PASSWORD = re.compile(
    rf"""(://[^/:\s]*:) (?:(?!://)\S)* (?=@)  # postgresql://ada:PASSWORD@db
    | ({_SECRET_WORD} (?:\s*= | %3D | ["']\s*:) \s*)  # password=PASSWORD, "password": "PASSWORD"
      (?: "(?:\\.|[^"])*"? | '(?:\\.|[^'])*'? | \{{[^}}]*\}}? | [^&;\s]* )
    """,
    re.IGNORECASE | re.VERBOSE,
)


def masked(settings: Mapping[str, str]) -> dict[str, str]:
    return {
        name: MASK if _SECRET_NAME.search(name) else _PASSWORD.sub(rf"\1\2{MASK}", value)
        for name, value in settings.items()
    }
