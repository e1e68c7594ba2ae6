"""Keeps a CSV cell that a spreadsheet would run as text, by an apostrophe that reading removes.

Reading removes one from any cell that *looks like* a formula, so text that has its own apostrophe
before such a cell gets one more. Other programs see the apostrophe, so writing leaves out those
cells that only look like one: `- fix parse() crash` and `=) thanks` run nothing.
"""

import re
from typing import Any

# Stored files are read by this pattern, so it must not change.
_LOOKS_LIKE_FORMULA = re.compile(r"'*\s*(?:=.|[-+@](?:.*\w\(|[^|]*\|[^!]*!))", re.DOTALL)
_EXPRESSION = re.compile(
    r"""\s*(?:
        =(?! =?+[\s(+@-]*(?:[)\]}=<>*/^&%,;:|!?]|\Z) | =*\s[^=]*\s=+\s*\Z )  # No face or heading.
        | [-+@][^\W\d][\w.]*\(  # A call that touches its sign.
    )""",
    re.VERBOSE,
)
# A CSV file defines no names, so a function that is given only words has nothing to work on.
_ACTION = re.compile(
    r"""
    [^\W\d]\d*\((?!(?:[^\W\d]|[ ,.])*\))  # A call with a text, a number, a cell or another call.
    | \b(?:now|today|rand|randarray|pi|na|true|false|row|column|sheets?)\(  # These need nothing.
    | \|\s*(?:['"]|[^\s|!]*\s*!)  # A link to a program: cmd|x!A0.
    """,
    re.VERBOSE | re.IGNORECASE,
)


def may_hold_formulas(text: str) -> bool:
    return "=" in text or "(" in text or "!" in text


def guarded(cell: Any) -> Any:
    if not (isinstance(cell, str) and _LOOKS_LIKE_FORMULA.match(cell)):
        return cell
    needs_guard = cell.startswith("'") or _EXPRESSION.match(cell) or _ACTION.search(cell)
    return "'" + cell if needs_guard else cell


def guarded_once(cell: Any) -> Any:
    """Guard a cell that was read with its apostrophes, and so may have its guard already."""
    return cell if isinstance(cell, str) and cell.startswith("'") else guarded(cell)


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _LOOKS_LIKE_FORMULA.match(cell) else cell
