"""A job's libraries once they are resolved, as plain data that holds no credential."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Pins:
    lines: list[str]  # Each is `name==version` with its files' hashes, or `name @ url`.
    platform: str  # They were resolved for this one.
    wheels: dict[str, str] = field(default_factory=dict)  # Those that travel: SHA-256 by file name.
    indexes: dict[str, list[str]] = field(default_factory=dict)  # The job's own, by pip's names.


@dataclass(frozen=True)
class Resolution:
    """What a client needs in order to put the pins in a package."""

    pins: Pins
    wheels: Path  # The folder with the wheels that travel.
    secret_files: dict[Path, str]  # Files with an index's credentials, and their text without.
    close: Callable[[], None] = lambda: None  # The cache keeps the wheels until this is called.
