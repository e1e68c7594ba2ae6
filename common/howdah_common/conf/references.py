"""Hadoop's `${...}` references within the values of properties."""

import os
import re
from collections.abc import Callable, Mapping

from howdah_common.conf.properties import NEW_NAMES, Conf
from howdah_common.errors import LimitExceeded
from howdah_common.users import current_user

MAX_EXPANSIONS = 20  # Of one value, as in Hadoop.
MAX_EXPANDED_CHARS = 1 << 20

_VARIABLE = re.compile(r"\$\{([^}$ ]+)\}")
_FROM_ENVIRONMENT = re.compile(r"env\.(.*?)(?:(:?-)(.*))?")
# Hadoop gets these from the JVM and from its own defaults.
_BUILT_IN: dict[str, Callable[[], str]] = {
    "user.name": current_user,
    "user.home": lambda: os.path.expanduser("~"),
    "hadoop.tmp.dir": lambda: "/tmp/hadoop-${user.name}",
}


def expand_variables(conf: Mapping[str, str]) -> Conf:
    return {name: expanded(name, conf) for name in conf}


def expanded(name: str, conf: Mapping[str, str]) -> str:
    """A property's value, with `${property}`, `${env.NAME}` and `${env.NAME:-default}` replaced.

    An unknown one stays as it is.
    """

    def lookup(variable: re.Match[str]) -> str:
        found = _value_of(variable[1], conf)
        return variable[0] if found is None else found

    value = conf[name]
    for _ in range(MAX_EXPANSIONS):
        if sum(len(lookup(found)) for found in _VARIABLE.finditer(value)) > MAX_EXPANDED_CHARS:
            break
        before, value = value, _VARIABLE.sub(lookup, value)
        if value == before:
            return value
    raise LimitExceeded(f"The ${{...}} in {name} expand without end. Look for a cycle.")


def _value_of(variable: str, conf: Mapping[str, str]) -> str | None:
    if match := _FROM_ENVIRONMENT.fullmatch(variable):
        name, operator, default = match.groups()
        value = os.environ.get(name, default)
        return default if operator == ":-" and not value else value
    if (name := NEW_NAMES.get(variable, variable)) in conf:
        return conf[name]
    return _BUILT_IN[variable]() if variable in _BUILT_IN else None
