"""Reads the manual's pages."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]


class Block(NamedTuple):
    language: str
    code: str
    lead_in: str  # The text between it and the block before.


def blocks_of(page):
    found = re.findall(r"(.*?)^```(\w*)\n(.*?)^```$", (ROOT / page).read_text(), re.M | re.S)
    return [Block(language, code, lead_in) for lead_in, language, code in found]


def python_of(page):
    return [block.code for block in blocks_of(page) if block.language == "python"]


def python_under(page, heading):
    """The first Python block after a heading."""
    blocks = blocks_of(page)
    start = next(n for n, block in enumerate(blocks) if f"# {heading}\n" in block.lead_in)
    return next(block.code for block in blocks[start:] if block.language == "python")
