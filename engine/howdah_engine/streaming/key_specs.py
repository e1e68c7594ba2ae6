"""The `sort`-like options of Hadoop's key-field partitioner and comparator."""

import re
from dataclasses import dataclass, replace

from howdah_common.errors import UsageError

_POSITION = r"(\d{1,9})(?:\.(\d{1,9}))?([nr]*)"
_SPEC = re.compile(rf"-k{_POSITION}(?:,{_POSITION})?")
_FLAGS = re.compile(r"-[nr]+")


@dataclass(frozen=True, slots=True)
class KeySpec:
    """A range of a key. Fields and bytes count from 1, and both ends are included."""

    first_field: int = 1
    first_byte: int = 1
    last_field: int = 0  # 0: the range ends with the key.
    last_byte: int = 0  # 0: it ends with the field.
    numeric: bool = False
    reverse: bool = False


def parse_key_specs(options: str) -> tuple[list[KeySpec], list[str]]:
    """The ranges in order, which is the whole key if none is named, and the words ignored."""
    specs, flags, ignored = [], "", []
    for word in re.sub(r"-k\s+", "-k", options).split():
        if word.startswith("-k"):
            specs.append(_key_spec(word))
        elif _FLAGS.fullmatch(word):
            flags += word
        else:
            ignored.append(word)
    return [
        spec
        if spec.numeric or spec.reverse
        else replace(spec, numeric="n" in flags, reverse="r" in flags)
        for spec in specs or [KeySpec()]
    ], ignored


def _key_spec(word: str) -> KeySpec:
    if match := _SPEC.fullmatch(word):
        field, byte, flags, last_field, last_byte, last_flags = match.groups("")
        flags += last_flags
        positions = int(field), int(byte or 1), int(last_field or 0), int(last_byte or 0)
        if all(positions[:2]):
            return KeySpec(*positions, numeric="n" in flags, reverse="r" in flags)
    raise UsageError(
        f"{word} is not a key spec. Write -kFIELD[.BYTE][nr][,FIELD[.BYTE][nr]], counting from 1, "
        "as in -k2,2nr."
    )
