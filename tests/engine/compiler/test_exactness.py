"""Compiled programs against the interpreter. HOWDAH_SEEDS=0-5000 runs more of them."""

import json
import os
import sys
import warnings
from collections import Counter
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace

import pytest

from howdah_engine.columnar.columns import values_of
from howdah_engine.compiler.arrow import holds_objects, to_column
from howdah_engine.compiler.kernels.searching import WIDE_SPACES
from howdah_engine.compiler.mappers import MapperProgram, Records
from howdah_engine.compiler.operations import OPERATIONS
from howdah_engine.compiler.source import Refused
from howdah_engine.compiler.values import Dicts, from_objects
from howdah_engine.job import Job
from howdah_engine.runtime.task_state import TaskState
from howdah_engine.task import running
from tests.engine.compiler.programs import STATEMENTS, TEMPLATES, Dice, load

FIRST, END = map(int, os.environ.get("HOWDAH_SEEDS", "0-1").split("-"))
ALL_TEMPLATES = [template for templates in TEMPLATES.values() for template in templates]


def interpret(mapper, record, state):
    """A record's pairs and counts, or None if it fails."""
    state.counts = {}
    with suppress(Exception):
        pairs = list(mapper(deepcopy(record)))
        if all(type(pair) is tuple and len(pair) == 2 for pair in pairs):
            return pairs, state.counts
    return None


def compare(source, records, tmp_path):
    """Return how many rows the interpreter can do, and how many of those were left to it."""
    state = TaskState("attempt", {}, {"p": "a b"}, Job(), tmp_path, None)
    with running(state), warnings.catch_warnings(action="ignore"):
        mapper = load(source)
        expected = [interpret(mapper, record, state) for record in records]
        fields = {name: from_objects([record[name] for record in records]) for name in records[0]}
        mapped = MapperProgram(mapper).map(Records(Dicts(tuple(fields), fields.get, len(records))))
    sides = [side.objects() if len(side) else [] for side in (mapped.keys, mapped.values)]
    for side, objects in zip((mapped.keys, mapped.values), sides, strict=True):
        if objects and not holds_objects(side) and not isinstance(column := to_column(side), list):
            assert repr(values_of(column)) == repr(objects), source
    found = [[] for _ in records]
    for row, *pair in zip(mapped.rows.tolist(), *sides, strict=True):
        found[row].append(tuple(pair))
    assert mapped.rows.tolist() == sorted(mapped.rows), source
    counts = Counter()
    for record, wanted, pairs, is_marked in zip(
        records, expected, found, mapped.run.marked, strict=True
    ):
        shown = f"{source[source.index('def letters') :]}\n{record!a}"
        assert is_marked or wanted is not None, shown
        assert ascii(pairs) == ascii([] if is_marked else wanted[0]), shown
        counts.update({} if is_marked else wanted[1])
    assert dict(mapped.counts(len(records))) == dict(counts), source
    good = [row for row, wanted in enumerate(expected) if wanted is not None]
    return len(good), int(mapped.run.marked[good].sum())


@pytest.mark.parametrize("seed", range(FIRST, END))
def test_each_operation_gives_what_python_does(seed, tmp_path):
    dice, good, left = Dice(seed), 0, 0
    for template in ALL_TEMPLATES:
        source = dice.source([f"yield 0, ({dice.fill(template, 0)})"])
        more_good, more_left = compare(source, dice.records(24), tmp_path)
        good, left = good + more_good, left + more_left
    assert good > 12 * len(ALL_TEMPLATES)
    assert left < good / 20


@pytest.mark.parametrize("seed", range(FIRST, END))
def test_whole_programs_give_what_python_does(seed, tmp_path):
    dice, good, left = Dice(seed), 0, 0
    for _ in range(150):
        with suppress(Refused):  # A few change a variable that may hold a constant's dict.
            more_good, more_left = compare(dice.source(), dice.records(24), tmp_path)
            good, left = good + more_good, left + more_left
    assert good - left > 500


def test_the_programs_run_every_operation_and_every_kernel(tmp_path, monkeypatch):
    ran, answered = set(), set()

    def noting(key, found, function):
        def call(*arguments, **keywords):
            result = function(*arguments, **keywords)
            found.update([key] * (found is ran or result is not None))
            return result

        return call

    for key, each in OPERATIONS.items():
        kernel = each.kernel and noting(key, answered, each.kernel)
        noted = replace(each, python=noting(key, ran, each.python), kernel=kernel)
        monkeypatch.setitem(OPERATIONS, key, noted)
    with_kernels = {key for key, each in OPERATIONS.items() if each.kernel}
    # Its parser is made for each function, so the table's own entry never runs.
    others = OPERATIONS.keys() - with_kernels - {json.loads}
    dice = Dice(0)
    for template in (STATEMENTS + ALL_TEMPLATES) * 8:
        if answered == with_kernels and others <= ran:
            break
        line = dice.fill(template, 0)
        body = [line, "yield 0, 0"] if template in STATEMENTS else [f"yield 0, ({line})"]
        with suppress(Refused):
            compare(dice.source(body), dice.records(12), tmp_path)
    assert (with_kernels - answered, others - ran) == (set(), set())


def test_the_kernels_know_all_of_pythons_white_space():
    assert set(WIDE_SPACES) == set(filter(str.isspace, map(chr, range(128, sys.maxunicode + 1))))
