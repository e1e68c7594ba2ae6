"""Columns that are kept in the names of folders, as in `sales/day=2026-01-04/part-00000.parquet`.

Names are spelled so that Spark, DuckDB and Arrow all read the same values from them.
"""

import re
from collections.abc import Sequence
from functools import partial
from urllib.parse import quote, unquote

from howdah_engine.formats.base import FolderColumn

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"  # Spark, DuckDB and Arrow read it as null.
# Spark takes each escaped byte for a character, so valid characters beyond ASCII stay as they are.
_TO_ESCAPE = re.compile("[\0-\x7f\ud800-\udfff]+")
_quote = partial(quote, safe="", errors="surrogateescape")
_EMPTY_LEVELS = re.compile(r"part-(?:m-)?\d+-empty((?:-\d+)+)")


def folder_name(column: str, text: str | None) -> str:
    """An empty text gives `column=`, which `part_path` must still respell."""
    value = NULL_PARTITION if text is None else _escape(text)
    if text == NULL_PARTITION:
        value = value.replace("_", "%5F", 1)
    if value.endswith("._COPYING_"):  # Spark would pass over the folder.
        value = value.removesuffix("_") + "%5F"
    return f"{_escape(column)}={value}"


def part_path(folders: Sequence[str], part_name: str) -> str:
    """Where a part lies below its table, without its extension.

    Spark refuses a table with a folder `day=`, and itself writes an empty text as null. Such rows
    go into the null's folder, in a part whose name says which folders, counted upwards, stand for
    an empty text: `day=__HIVE_DEFAULT_PARTITION__/part-00000-empty-1`.
    """
    levels = [f"-{n}" for n, folder in enumerate(reversed(folders), 1) if folder.endswith("=")]
    names = [folder + NULL_PARTITION * folder.endswith("=") for folder in folders]
    return "/".join([*names, part_name + "".join(["-empty", *levels] if levels else [])])


def folder_columns(path: str, root: str) -> tuple[str, tuple[FolderColumn, ...]]:
    """The folder of a file's table, and the columns that the folders on the way there hold.

    These are the `column=value` folders within the input `root`, and an unbroken run above those.
    """
    *folders, file_name = path.split("/")
    marked = _EMPTY_LEVELS.match(file_name)
    empty_levels = set(map(int, marked[1].split("-")[1:])) if marked else set()
    table_depth, found = len(folders), dict[str, FolderColumn]()
    for depth in reversed(range(len(folders))):
        name, equals, value = folders[depth].partition("=")
        if name and equals:
            null = "" if len(folders) - depth in empty_levels else None
            column = FolderColumn(
                unquote(name), null if value == NULL_PARTITION else unquote(value)
            )
            found.setdefault(column.name, column)
            table_depth = depth
        elif depth <= root.count("/"):
            break
    return "/".join(folders[:table_depth]), tuple(reversed(found.values()))


def _escape(text: str) -> str:
    return _TO_ESCAPE.sub(lambda match: _quote(match[0]), text)
