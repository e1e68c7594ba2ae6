"""What the compiler refuses, and what it proves of a function that it does not compile."""

import linecache

import pytest

from howdah_engine.compiler.facts import columns_read, yielded_values
from howdah_engine.compiler.functions import compile_function
from howdah_engine.compiler.lanes import Run
from howdah_engine.compiler.source import Refused
from howdah_engine.compiler.values import from_objects
from tests.engine.compiler.programs import load

HEADER = """
import collections, random
from howdah import task
ITEMS, TABLE, NAME, MOVING = [1], {"a": [1]}, "name", "a"
GROWING = {"a": collections.defaultdict(int)}
class Odd(str): pass
ODD = Odd("a")
def field(row, other=None): return row["h"]
def whole(row): return len(row)
def counting(x): task.count("x")
def again(x): return again(x)
def move():
    global MOVING
    MOVING = "b"
"""


def mapper_with(body):
    return load(HEADER + "def mapper(x):\n" + "".join(f"    {line}\n" for line in body.split("\n")))


def results(function, items):
    compiled = compile_function(function)
    return compiled(
        Run(len(items)).lanes(), {compiled.parameters[0]: from_objects(items)}
    ).objects()


@pytest.mark.parametrize(
    "body",
    [
        "ITEMS.append(x)",
        "TABLE['a'] = x",
        "global NAME",
        "y = TABLE['a']; y += [x]",
        "return GROWING['a'][x]",
        "return ODD + x",
        "return random.random()",
        "return task.attempt_id",
        "y = map(int, x); return list(y), list(y)",
        "y = (c for c in x)",
        "return any(counting(c) for c in x)",
        "return x is NAME",
        "return list({'a', 'b'})",
        "return again(x)",
        "try: int(x)\nexcept ValueError: ITEMS.pop()",
        "try: int(x)\nfinally: pass",
        "for c in (d for d in x if d > y): y = c",
        "for y in (y + c for c in x): pass",
        "import os",
        "y = []; z = y; y.append(x); return z",
        "y = []\nfor c in x: y.append(len(y))",
        "y = []; y.append(x); yield y, 1",
        "y = []; y.append(x); y = ITEMS; y.append(x)",
    ],
)
def test_what_may_change_a_constant_or_keep_state_is_refused_by_its_line(body):
    with pytest.raises(Refused, match=r"line \d+: .+: \S"):
        compile_function(mapper_with(body))


def test_source_that_no_longer_gives_the_bytecode_is_refused():
    mapper = load("def mapper(x):\n    return x + 1\n")
    assert results(mapper, [1]) == [2]
    linecache.cache[mapper.__code__.co_filename][2][1] = "    return x + 1.0\n"
    with pytest.raises(Refused, match="has changed"):
        compile_function(mapper)


def test_each_lambda_of_a_line_is_told_from_the_others():
    *functions, outer = load(
        "mapper = lambda x: x + 1, lambda x: -x if x else 9, lambda x: lambda: x"
    )
    assert [results(function, [0, 2]) for function in functions] == [[1, 3], [9, -2]]
    with pytest.raises(Refused):
        compile_function(outer)


def test_a_class_gives_its_attributes_and_methods_and_a_replaced_one_is_noticed():
    class Mapper:
        step = 2

        def scaled(self, x):
            return x * self.step + offset

        def __call__(self, x):
            return self.scaled(x)

    mapper, offset = Mapper(), 1
    assert results(mapper.__call__, [1, 2]) == [3, 5]
    compiled = compile_function(mapper.__call__)
    assert compiled.is_current()
    mapper.step = 3
    assert not compiled.is_current()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("print(x['a'], x.get('b', 0), 'c' in x, x[NAME], x[0])", {"a", "b", "c", "name", 0}),
        ("return [field(x) for _ in x['a']]", {"a", "h"}),
        *[(f"return {use}", None) for use in ("x", "whole(x)", "field(0, other=x)", "locals()")],
        *[(f"return {use}", None) for use in ("x[x['a']]", "x[MOVING]", "x.items()", "lambda: x")],
        ("return [x[NAME] for NAME in 'ab']", None),
        ("x['a'] = 1", None),
    ],
)
def test_only_columns_that_are_provably_all_are_read(body, expected):
    assert columns_read(mapper_with(body)) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("for word in x: yield word, 1", (1,)),
        ("yield x, None; yield (x, x), None", (None,)),
        *[(f"yield x, 1; yield x, {value}", ()) for value in ("1.0", "True", "x", "2 if x else 1")],
        ("yield x, 'text'", ()),
        *[(f"yield x, 1; yield {pair}", None) for pair in ("x", "x or (x, 1)", "from x", "[x, 1]")],
        *[(f"yield {pair}", None) for pair in ("x, x, 1", "*x, 1")],
        ("return x, 1", None),
    ],
)
def test_only_what_a_mappers_source_proves_of_its_pairs_goes_unchecked(body, expected):
    assert repr(yielded_values(mapper_with(body))) == repr(expected)
