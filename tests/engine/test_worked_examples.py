"""The worked examples in the engine's docstrings give what they say."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

import howdah_engine

ROOT = Path(howdah_engine.__file__).parent
MODULES = [
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts)
    for path in sorted(ROOT.rglob("*.py"))
    if ">>> " in path.read_text()
]


@pytest.mark.parametrize("name", MODULES)
def test_a_modules_examples_are_right(name):
    failed, attempted = doctest.testmod(import_module(name))
    assert attempted and not failed
