"""Keeps a CSV cell that a spreadsheet would run as text, by an apostrophe that reading removes.

Text that starts with apostrophes before such a cell gets one more, so the two are told apart.
Other programs see the apostrophe, so `-5`, `+49 170` and `@ada`, which run nothing, are left alone.
"""

import re
from typing import Any

# After +, - or @, what runs something is a function's call or a link to a program: `cmd|x!A0`.
_FORMULA = re.compile(r"'*\s*(?:=.|[-+@](?:.*\w\(|[^|]*\|[^!]*!))", re.DOTALL)


def may_hold_formulas(text: str) -> bool:
    return "=" in text or "(" in text or "!" in text


def guarded(cell: Any) -> Any:
    return "'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
