"""Makes up a job with a Python reducer, and pairs for it, from a seed."""

import random
from datetime import date
from decimal import Decimal
from math import inf, nan
from textwrap import indent

HOSTILE = [None, True, nan, inf, -inf, -0.0, 0.0, 1e308, 1e16, 2**53 + 1, 2**62, -(2**63), 2**64]
HOSTILE += [10**400, "", "7", "é\udc80", b"x", (1,), (1, 2, 3), [1, 2], Decimal(1), date.min, 1.0]
FIELDS = {
    "int": lambda dice: dice.randint(-5, 9),
    "wide": lambda dice: dice.randint(-(2**40), 2**40),
    "float": lambda dice: dice.choice([0.1, 1e16, -1e16, 0.0, -0.0, dice.random(), 2.5]),
    "zeros": lambda dice: dice.choice([0.0, -0.0]),
    "mixed": lambda dice: dice.choice([0, 1, 1.0, 0.1, True, -0.0]),
    "bool": lambda dice: dice.random() < 0.5,
    "text": lambda dice: dice.choice(["1", "02", "-3", "10", "٣"]),
}
KEYS = [
    lambda n: n,
    lambda n: f"k{n}",
    lambda n: (n % 3, str(n)),
    lambda n: [n, n + 0.0, None][n % 3],
]
TERMS = ["{a}"] * 6 + ["{b}"] * 3 + ["1", "{a} * {b}", "float({a})", "int({b}) // 2", "{a} ** 2"]
TERMS += ["{a} > {b}", "{a} / 3", "({a} if {b} else 0)", "abs({a})", "{a} + LIMIT", "len(str(key))"]
TESTS = ["{a} > 0", "{b}", "{a} != {b}", "{a} is not None", "{b} in (1, 2)", "{a} > 100"]
CALLS = ["sum({})"] * 4 + ["min({})", "max({})", "len(set({}))", "len(list({}))", "len([*{}])"]
CALLS += ["max({}, key=abs)", "min({}, key=lambda x: -x)", "sum(map(int, {}))", "sum({}, 1)"]
CALLS += ["sorted({}, reverse=True)[:2]", "heapq.nsmallest(LIMIT, {})", "sum(1 for _ in {})"]
RANKINGS = ["max({})", "min({}, key=itemgetter(1))", "sorted({}, key=lambda p: p[0])[:3]"]
# A first value, a statement in the loop, and the result.
UPDATES = [
    ("{r} = 0", "{r} += {t}", "{r}"),
    ("{r} = 0", "{r} += {t}", "{r}"),
    ("{r} = 0", "{r} += 1", "{r}"),
    ("{r} = 0.0", "{r} = {t} + {r}", "{r}"),
    ("{r} = 1", "{r} += {t}", "{r}"),
    ("{r} = 0", "if {c}:\n    {r} += {t}\nelse:\n    {r} += 1", "{r}"),
    ("{r} = -sys.maxsize", "{r} = max({r}, {t})", "{r}"),
    ("{r} = 0", "{r} = max({t}, {r})", "{r}"),
    ('{r} = float("inf")', "if {t} < {r}:\n    {r} = {t}", "{r}"),
    ("{r}, {r}x = 0, None", "if {t} >= {r}:\n    {r}x = {b}\n    {r} = {t}", "({r}, {r}x)"),
    ("{r} = {r}x = None", "if {r} is None or {r} > {t}:\n    {r}, {r}x = {t}, {b}", "{r}x"),
    ("{r} = set()", "{r}.add({t})", "len({r})"),
    ("{r} = []", "{r}.append({t})", "(sum({r}) / len({r}) if {r} else 0)"),
]
TAILS = ["yield key, {all}"] * 4 + ["return key, {first}", "yield key, {first} / {last}"]
TAILS += ["if {first} > LIMIT:\n    yield key, {all}", "yield str(key), round({first} / 7, 2)"]
TAILS += ['yield None, {{"key": key, "r": f"{{{first}:.2f}}"}}', "yield key, 1 // ({first} - 3)"]
TAILS += ['task.count("keys", 2)\nyield key, {last}', "SEEN.append(1)\nyield len(SEEN), {all}"]
TAILS += ["yield from [(key, {first}) for _ in range(2)]", "yield {first}"]
HEAD = """import heapq, sys
from operator import itemgetter
from howdah import Job, Pairs, task
LIMIT, SEEN = 3, []
"""


def job_and_pairs(seed):
    """The source of a module that defines `job`, and its input."""
    dice = random.Random(seed)
    is_tuple = dice.random() < 0.5
    if is_tuple:
        value = dice.choice(["value"] * 3 + ["(int(value[0]), 1)", "(1, int(value[1]))"])
    else:
        value = dice.choice(["value"] * 4 + ["1", "1", "int(value)"])
    source = f"{HEAD}def mapper(pair):\n    key, value = pair\n    yield key, {value}\n"
    # Maps combine only for the plainest reducers, which would otherwise be rare.
    terms, tails = (TERMS[:10], TAILS[:7]) if value != "value" else (TERMS, TAILS)
    terms, tails = (terms, tails) if dice.random() < 0.8 else (TERMS, TAILS)
    source += _function("reducer", _body(dice, is_tuple, terms, tails))
    options = ""
    if dice.random() < 0.25:
        tails = ["yield key, ({first}, {last})" if is_tuple else "yield key, {first}"] * 6
        source += _function("combiner", _body(dice, is_tuple, terms, [*tails, "yield 0, {first}"]))
        options = "combiner=combiner, "
    if dice.random() < 0.1:
        options += "order_values_by=repr, "
    source += f"job = Job(mapper, reducer, {options}input_format=Pairs(), output_format=Pairs())\n"
    return source, _pairs(dice, is_tuple)


def _function(name, lines):
    return f"def {name}(key, values):\n" + indent("\n".join(lines), "    ") + "\n"


def _body(dice, is_tuple, terms, tails):
    shapes = [("a, b", "a", "b"), ("v", "v[0]", "v[1]")] if is_tuple else [("v", "v", "v")]
    lines, results = [], []
    count = dice.choice([1, 1, 2])
    if dice.random() < (0.9 if count > 1 else 0.2):
        lines.append("values = list(values)")
    for number in range(count):
        target, a, b = dice.choice(shapes)

        def some(choices, a=a, b=b):
            return dice.choice(choices).format(a=a, b=b)

        if dice.random() < 0.5:
            loop = [f"if not ({some(TESTS)}):\n    continue"] * (dice.random() < 0.2)
            for place in range(dice.randint(1, 3)):
                names = {
                    "r": f"r{number}{place}",
                    "t": f"({some(terms)})",
                    "c": some(TESTS),
                    "b": b,
                }
                start, update, result = (part.format(**names) for part in dice.choice(UPDATES))
                lines.append(start)
                results.append(result)
                is_guarded = dice.random() < 0.2
                loop.append(
                    f"if {some(TESTS)}:\n{indent(update, '    ')}" if is_guarded else update
                )
            lines += [f"for {target} in values:", indent("\n".join(loop), "    ")]
            continue
        condition = f" if {some(TESTS)}" * (dice.random() < 0.3)
        items, calls = f"({some(terms)} for {target} in values{condition})", CALLS
        if (draw := dice.random()) < 0.4:
            items, calls = "values", RANKINGS if is_tuple else CALLS
        elif draw < 0.6:
            lines.append(f"items = [{items[1:-1]}]")
            items = "items"
        elif draw < 0.7 and is_tuple:
            lines.append("firsts, items = zip(*values)")
            items = "items"
        lines.append(f"r{number} = {dice.choice(calls).format(items)}")
        results.append(f"r{number}")
    names = {"all": f"({', '.join(results)})", "first": results[0], "last": results[-1]}
    return [*lines, dice.choice(tails).format(**names)]


def _pairs(dice, is_tuple):
    """Some keys span many batches. A hostile value is rare, so that it comes late."""
    makers = dice.choices(list(FIELDS.values()), [6, 1, 4, 1, 2, 1, 1], k=1 + is_tuple)
    key_of, count = dice.choice(KEYS), dice.choice([8, 400, 2500])
    keys = dice.choice([2, 9, 300])
    rows = [[make(dice) for make in makers] for _ in range(count)]
    for _ in range(dice.choice([0, 0, 1, 2])):
        dice.choice(rows)[dice.randrange(len(makers))] = dice.choice(HOSTILE)
    values = [tuple(row) if is_tuple else row[0] for row in rows]
    if dice.random() < 0.1:
        values[dice.randrange(count)] = dice.choice(HOSTILE)
    return [(key_of(int(keys * dice.random() ** 2)), value) for value in values]
