"""What an `fs` command is. Its usage line is both its help and the grammar of its arguments."""

import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from howdah.fsshell.shell import Shell
from howdah_common.errors import UsageError

Flags = dict[str, str]  # By name, without the dash. One that takes no value has "".
Action = Callable[[Shell, Flags, list[str]], None]

_FLAG = re.compile(r"\[-([\w-]+)( [A-Z]+)?\]")


@dataclass(frozen=True)
class Command:
    name: str
    usage: str  # As in "[-f] [-t THREADS] SOURCE... [TARGET]".
    about: str
    example: str
    action: Action

    @property
    def synopsis(self) -> str:
        return f"-{self.name} {self.usage}".rstrip()

    @property
    def help(self) -> str:
        about = textwrap.fill(self.about, 96, initial_indent="    ", subsequent_indent="    ")
        return f"{self.synopsis}\n{about}\n      howdah fs -{self.name} {self.example}".rstrip()

    def parse(self, args: Sequence[str]) -> tuple[Flags, list[str]]:
        """Flags come first, and end at `--` or at the first other word."""
        takes_value = {name: bool(value) for name, value in _FLAG.findall(self.usage)}
        expected = _FLAG.sub("", self.usage.replace("[topax]", "")).split()
        flags, operands = {}, list(args)
        while operands and operands[0].startswith("-") and operands[0] != "-":
            name = operands[0][1:]
            if name == "-":
                del operands[0]
                break
            if "[-p[topax]]" in self.usage and re.fullmatch("p[topax]*", name):
                flags["p"] = operands.pop(0)[2:]
                continue
            if name not in takes_value:
                if expected[:1] == ["MODE"] or "[EXPRESSION...]" in expected:  # As in `-chmod -w`.
                    break
                raise UsageError(f"Illegal option -{name}")
            del operands[0]
            if takes_value[name] and not operands:
                raise UsageError(f"-{name} needs a value")
            flags[name] = operands.pop(0) if takes_value[name] else ""
        least = sum(not word.startswith("[") for word in expected)
        if len(operands) < least:
            raise UsageError(f"Not enough arguments: expected {least} but got {len(operands)}")
        if len(operands) > len(expected) and "..." not in self.usage:
            raise UsageError(
                f"Too many arguments: expected {len(expected)} but got {len(operands)}"
            )
        return flags, operands


COMMANDS_BY_MODULE: dict[str, list[Command]] = {}


def command(name: str, usage: str, example: str) -> Callable[[Action], Action]:
    """Declare a function as a command. Its docstring is what `-help` says about it."""

    def declare(action: Action) -> Action:
        declared = Command(name, usage, " ".join((action.__doc__ or "").split()), example, action)
        COMMANDS_BY_MODULE.setdefault(action.__module__, []).append(declared)
        return action

    return declare


def whole_number(text: str, what: str, least: int = 0, most: int = (1 << 63) - 1) -> int:
    if not re.fullmatch(r"[0-9]{1,19}", text) or not least <= int(text) <= most:
        raise UsageError(f"{what} must be a whole number from {least} to {most}, not {text!r}")
    return int(text)
