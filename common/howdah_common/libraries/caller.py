"""The process that asks for a job's libraries."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Caller:
    variables: Mapping[str, str] = field(default_factory=os.environ.copy)  # These are for uv.
    # It is told again and again what the wait is for, and may raise to give up.
    waiting: Callable[[str], None] = lambda _: None
