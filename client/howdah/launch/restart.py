"""Starts the `howdah` command afresh, when a job needs another version of what it has loaded."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from howdah_common.libraries.environment import Environment

_VARIABLE = "HOWDAH_ENVIRONMENT"


class Restart(BaseException):
    """It unwinds the command, which has yet to run any of the user's code."""

    def __init__(self, environment: Path) -> None:
        self._environment = environment

    def carry_out(self) -> NoReturn:
        variables = {**os.environ, _VARIABLE: str(self._environment)}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], variables)


def use_libraries(environment: "Environment") -> None:
    """Let this command import the environment's libraries, or raise `Restart`."""
    if str(environment.site) not in sys.path and environment.clashes():
        raise Restart(environment.folder)
    environment.activate()


def finish_restart() -> None:
    """Call this before any library is imported."""
    if folder := os.environ.pop(_VARIABLE, None):
        from howdah_common.libraries.environment import Environment

        Environment(Path(folder)).activate()
