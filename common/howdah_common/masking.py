"""Keeps passwords out of the settings that a cluster shows."""

import re
from collections.abc import Mapping

MASK = "••••••"
_SECRET_NAME = re.compile("passw(or)?d|secret|token(?!i[sz])|credential", re.IGNORECASE)
_PASSWORD = re.compile(
    r"""(://[^/:\s]*:) (?:(?!://)\S)* (?=@)  # postgresql://ada:PASSWORD@db
    | ((?:passw(?:or)?d|pwd|secret|token)(?:=|%3D)) [^&;\s]*  # ...?password=PASSWORD
    """,
    re.IGNORECASE | re.VERBOSE,
)


def masked(settings: Mapping[str, str]) -> dict[str, str]:
    return {
        name: MASK if _SECRET_NAME.search(name) else _PASSWORD.sub(rf"\1\2{MASK}", value)
        for name, value in settings.items()
    }
