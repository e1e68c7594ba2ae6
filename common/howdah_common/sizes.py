"""Byte counts as people write and read them."""

import re

_PREFIXES = "kmgtp"
_SIZE = re.compile(rf"(\d{{1,20}}(?:\.\d+)?) *(?:([{_PREFIXES}])i?)?b?")


def parse_size(size: str | int) -> int:
    """Read `4096`, `64k`, `1.5g` or `8 MiB`. As in Hadoop, a prefix is a power of 1024."""
    match = _SIZE.fullmatch(str(size).strip().lower())
    if not match:
        raise ValueError("write a size such as 4096, 64k, 8m or 1g")
    number, prefix = match.groups()
    return int(float(number) * 1024 ** (_PREFIXES.index(prefix) + 1 if prefix else 0))


def format_size(size_bytes: float) -> str:
    if size_bytes < 1024:
        return f"{size_bytes:.0f} B"
    power = min((int(size_bytes).bit_length() - 1) // 10, len(_PREFIXES))
    return f"{size_bytes / 1024**power:.1f} {_PREFIXES[power - 1].upper()}iB"
