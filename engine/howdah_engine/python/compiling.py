"""Whether a task tries the compiler. A fork server loads it for the first that does."""

import sys

from howdah_engine.protocol.settings import EngineSettings
from howdah_engine.runtime.context import Context


def is_compiling(context: Context, input_bytes: int) -> bool:
    return EngineSettings.from_conf(context.assignment.conf).compiles_for(input_bytes)


def may_compile(context: Context, input_bytes: int) -> bool:
    """A careful attempt never does: it must tell which record a crash was on."""
    return is_compiling(context, input_bytes) and not context.assignment.careful


def must_pay(context: Context) -> bool:
    """Whether the task goes back to the interpreter if compiling turns out to be slower."""
    return EngineSettings.from_conf(context.assignment.conf).compile_min_bytes > 0


def log_reason(role: str, reason: object) -> None:
    print(f"howdah: the {role} runs in Python. {reason}", file=sys.stderr)
