r"""Turns CSV that has an escape character into the form that parsers agree on, and back.

As in Spark, the escape counts only within quotes, and only before a quote or itself:

    "say \"hi\" now",C:\new,\N      is read as      "say ""hi"" now",C:\new,\N

With no quoting it counts before a separator or itself, as in Hive. Parsers would drop any other
escape, so those are doubled for them.
"""

import re


class Escapes:
    def __init__(self, separators: str, quote: str, escape: str) -> None:
        self._quote, self._escape = quote, escape
        q, e, edge = map(re.escape, (quote, escape, separators))
        self._pair = re.compile(f"{e}([{q or edge}{e}])")
        self._lone = re.compile(f"{e}([{edge}{e}]?)")
        if quote:
            opening = rf"(?<![^{edge}\r\n]){q}"
            self._escaped_field = re.compile(rf"{opening}{within_quotes(quote, escape)}{q}?")
            self._plain_field = re.compile(rf"{opening}({within_quotes(quote, '')}){q}")

    def remove(self, text: str) -> str:
        """`text` must start between records. Its lines stay as many."""
        if not self._quote:
            return self._lone.sub(lambda found: found[0] if found[1] else 2 * found[0], text)
        if not self._pair.search(text):
            return text
        return self._escaped_field.sub(self._without_escapes, text)

    def add(self, text: str) -> str:
        return self._plain_field.sub(self._with_escapes, text)

    def _without_escapes(self, field: re.Match[str]) -> str:
        q, e = self._quote, self._escape
        return e.join([part.replace(e + q, q + q) for part in field[0].split(e + e)])

    def _with_escapes(self, field: re.Match[str]) -> str:
        q, e = self._quote, self._escape
        return q + field[1].replace(e, e + e).replace(q + q, e + q) + q


def within_quotes(quote: str, escape: str) -> str:
    """The pattern of a quoted field's text."""
    q, e = re.escape(quote), re.escape(escape)
    escaped = f"{e}[{q}{e}]?|" if escape else ""
    # The `(?!)` keeps Python before 3.11.5 from losing its place in a possessive group.
    return rf"(?:[^{q}{e}]++|{q}{q}|{escaped}(?!))*+"
