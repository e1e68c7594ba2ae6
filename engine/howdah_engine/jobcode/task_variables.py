"""Sets a task's environment variables, so that they take effect in a Python that has started."""

import contextlib
import locale
import os
import re
import tempfile
import time
from collections.abc import Mapping

from howdah_common.conf.properties import Conf, split_assignment
from howdah_common.errors import UsageError
from howdah_engine.protocol.settings import VariableSettings

_ASSIGNMENT_START = re.compile(r",\s*(?=[A-Za-z_]\w*=)")


def set_variables(variables: Mapping[str, str | None]) -> None:
    """A value of None removes its variable."""
    changed = {name: value for name, value in variables.items() if os.environ.get(name) != value}
    for name, value in changed.items():
        if value is None:
            del os.environ[name]
        else:
            os.environ[name] = value
    if "TZ" in changed:
        time.tzset()
    if "TMPDIR" in changed:
        tempfile.tempdir = None


def set_listed_variables(conf: Conf, is_reduce: bool) -> dict[str, str]:
    """Set the variables in `mapreduce.map.env` or `mapreduce.reduce.env`, and return them."""
    setting = "mapreduce.reduce.env" if is_reduce else "mapreduce.map.env"
    settings = VariableSettings.from_conf(conf)
    listed = (
        (settings.reduce_env if is_reduce else settings.map_env) or settings.child_env
    ).strip()
    assignments = _ASSIGNMENT_START.split(listed) if listed else []
    assignments += [
        f"{name.removeprefix(f'{setting}.')}={value}"
        for name, value in conf.items()
        if name.startswith(f"{setting}.")
    ]
    variables = {}
    for text in assignments:
        name, value = split_assignment(text, setting)
        variables[name] = os.path.expandvars(value)
        try:
            set_variables({name: variables[name]})
        except ValueError as error:
            raise UsageError(f"{setting}.{name} cannot be a variable: {error}.") from None
    if variables.keys() & {"LANG", "LC_ALL", "LC_CTYPE"}:
        with contextlib.suppress(locale.Error):  # As Python does at its start.
            locale.setlocale(locale.LC_CTYPE, "")
    return variables
