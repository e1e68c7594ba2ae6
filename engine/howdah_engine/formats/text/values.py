"""One Python value as text: as JSON, or as a field of a line."""

import json
from datetime import date, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np


def _plain(value: Any) -> Any:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID):
        return str(value)
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind != "m":
        is_time = value.dtype.kind == "M"  # `tolist` would make one in nanoseconds an int.
        return (value.astype(str) if is_time else value).tolist()
    advice = "Use sorted() on it" if isinstance(value, set | frozenset) else "Convert it"
    raise TypeError(f"JSON has no {type(value).__name__}. {advice}, or write Pairs()")


to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=_plain).encode


def scalar_text(value: Any, encoding: str) -> str:
    """One field of a line of text."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if type(value) is int:
        return str(value if value.bit_length() < 2000 else Decimal(value))  # `str` has a limit.
    if isinstance(value, dict | list | tuple | np.ndarray):
        return to_json(value)
    if isinstance(value, bytes | bytearray):
        return value.decode(encoding, "surrogateescape")
    text = str(value)
    # Python's stand-in for text is an address, and the text of a Series or a table is cut short.
    if " object at 0x" in text[-32:] or ("\n" in text and hasattr(value, "__array__")):
        raise TypeError(
            f"a {type(value).__name__} has no text that shows its data. Convert it, as with "
            "list(it), or write Pairs()"
        )
    return text
