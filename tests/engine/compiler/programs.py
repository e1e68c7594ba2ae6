"""Random mappers that use the whole table of operations, and hostile records for them.

A capital letter between `<` and `>` in a template is a hole for an expression of some type. That is
only a hint: now and then a hole gets anything at all.
"""

import itertools
import json
import linecache
import random
import re
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

HEADER = """
import csv, json, math, os.path, re, string, sys
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import combinations, pairwise, permutations
from urllib.parse import parse_qs, unquote, unquote_plus, urlparse, urlsplit
from howdah import task
STOP = frozenset({"a", "the", "", "é", "\\udc80"})
NAMES = {"a": "x", "b": 1, "": None, 1: "one", "the": (1, 2.5)}
WORD, RUN = re.compile(r"[\\w']+"), re.compile(r"[^a-z]", re.I)
PAIR = re.compile(r"(?P<k>\\w*)(.)?")
TABLE = str.maketrans("ab", "b ", string.punctuation)
def grade(x, limit=3):
    for step in (0, 1, limit):
        if x < step:
            return step
    if x > 100:
        return "high"
def longer(text, least):
    found = []
    for word in text.split():
        if len(word) > least:
            found.append(word)
    if not least:
        return None
    found.append(text)
    return found[::-1] if least < 0 else found
def letters(text):
    for word in text.split():
        yield word[0]
        yield from word[1:3]
"""
STRINGS = [
    "",
    " ",
    "a",
    "b",
    "the",
    "a b",
    "  The cat's  hat ",
    '"a,b",c',
    "a,b,,c",
    ",",
    "aaa",
    "a::b:::c",
]
STRINGS += [
    "x\ty\x1cz\x1f",
    "É",
    "é a",
    "ß ǅ İ",
    "a\xa0b\x85",
    "\u2003a\u3000",
    "\u2019q",
    "\udc80 a",
]
STRINGS += [
    "\0a\0",
    "😀 b",
    "ABC",
    "Ab Cd",
    "a1_b",
    "12",
    "a\nb\r",
    " " * 70 + "z",
    "http://h:1/p?q=1",
]
NUMERALS = ["0", "-0", "7", "-12", "007", "1.5", "-.5", "5.", "1e3", "1_0", " 3 ", "+4", "0x1f", ""]
NUMERALS += ["-", ".", "1.2.3", "--1", "٣", "nan", "-inf", "9" * 18, "9" * 19, "0.1", "2.675"]
INTS = [0, 1, -1, 2, 3, 5, -7, 10, 255, 2**37, 2**53 + 1, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 1.0, 0.5, -1.5, 2.5, 2.675, 0.285, 1e-320, 2.0**53, 2.0**63, 1e308, -123.456]
FLOATS += [float("inf"), float("-inf"), float("nan")]
DAYS = [date.min, date.max, date(1969, 12, 31), date(2024, 2, 29), date(2023, 1, 1)]
TIMES = [datetime.min, datetime.max, datetime(1969, 12, 31, 23, 59, 59, 5), datetime(2024, 3, 1, 9)]
STAMPS = ["2024-02-29", "2023-02-29", "0000-01-01", "2024-1-5", "20240105", "2024-13-01", "é" * 5]
STAMPS += [f"2024-02-29{s}{t}" for s in "T " for t in ("09:30:59", "24:00:00", "09:30:60", "9:3:1")]
STAMPS += [f"1999-12-31T23:59:59{end}" for end in ("Z", "+02:00", "-00:30", ".250", ".000001Z")]
STAMPS += [
    f"{d}/2023:13:55:36 {z}" for d in ("10/Oct", "31/Apr", "01/oct") for z in ("+0000", "-0700")
]
GOOD_STAMPS = ["2024-02-29", "0001-01-01", "9999-12-31", "20240229", "1969-12-31T23:59:59"]
GOOD_STAMPS += ["2024-02-29T09:30:59.250Z", "10/Oct/2023:13:55:36 -0700"]
BAD_JSON = ['{"a": 1', '{"a": 1} {"a": 2}', '{"a": 1, "a": 2}', '{"x": tru}', '{"x": Inf}', "{}}"]
BAD_JSON += ['{"a": -0}', '{"\\u0061": 3}', '{"a": NaN}', "[1]", "7", '{"x": ' + "9" * 5000 + "}"]
BAD_JSON += ['{"a": 1E2}', '{"b": "\\ud800"}', '{"b": "\udc80"}', '{"a" : null , "b":"x"}']
ODD = [None, True, False, 2**64, Decimal("1.10"), b"b", (1, "a"), [], {"a": 1}, timedelta(1, 1)]
ODD += [datetime(2024, 1, 1, tzinfo=UTC), datetime(2024, 1, 1, fold=1), [float("nan")]]
POOLS = {"S": STRINGS, "N": NUMERALS, "I": INTS, "F": FLOATS, "D": DAYS, "W": TIMES, "T": STAMPS}
POOLS["K"] = [-3, -2, -1, 0, 0, 1, 1, 2, 3, 8]
POOLS["P"] = ["", " ", ",", "a", "aa", "::", "é", "a b", "\udc80", "'.,"]


def _each(form, names):
    return [form.replace("$", name) for name in names.split()]


TEMPLATES = {
    "S": [
        *_each("<S>.$()", "lower upper title capitalize swapcase casefold expandtabs"),
        *_each("<S>.$()", "strip lstrip rstrip"),
        *_each("<S>.$(<P>)", "strip lstrip rstrip removeprefix removesuffix"),
        *_each("<S>.$(<K>)", "center ljust rjust zfill"),
        *_each("<S>.$(<P>)[<K>]", "partition rpartition"),
        *_each("$(<X>)", "str repr ascii format json.dumps"),
        *_each("$(<I>)", "str hex bin"),
        *_each("$(<S>)", "os.path.basename os.path.dirname unquote unquote_plus str.strip"),
        *_each("urlparse(<S>).$", "scheme netloc hostname path query fragment"),
        *("<S>[<K>]", "<S>[<K>:]", "<S>[:<K>]", "<S>[<K>:<I>]", "<S>[::<K>]", "<L>[<K>]"),
        *("<S> + <S>", "<S> * <K>", "<P>.join(<L>)", "<S>.replace(<P>, <P>)", "chr(<I>)"),
        *("f'{(<I>)}-{(<F>):.2f}{(<X>)!r:>4}'", "f'{(<S>)}é{(<B>)}'", "'%s|%d' % (<S>, <I>)"),
        *("'{}'.format(<X>)", "<S>.encode().decode()", "<S>.translate(TABLE)", "<W>.isoformat()"),
        *(
            "<S>.translate(str.maketrans(<P>, <P>))",
            "RUN.sub(<P>, <S>)",
            "os.path.splitext(<S>)[0]",
        ),
        *("re.sub(r'[^\\w\\s]', '', <S>)", "re.sub(r'\\s+', <P>, <S>)", "PAIR.match(<S>).group(1)"),
        *("RUN.sub(' ', <S>)", "WORD.sub('', <S>)"),
        *("<W>.strftime('%Y-%m-%d %H')", "<W>.strftime('%a %M')", "f'{(<W>):%b %S}'"),
        *("<W>.strftime('%y%j')", "<D>.strftime('%Y')", "min(<L>)", "max(<L>, key=len)"),
        *("'%s-%s' % (<S>, <I>)", "'%s' % <X>", "'<{}>{}'.format(<I>, <S>)", "<S> % <S>"),
        *("task.params['p']", "NAMES.get(<S>, 'other')", "<J>['b']", "<J>['o'].get('b', 'none')"),
    ],
    "L": [
        *_each("<S>.$()", "split rsplit splitlines"),
        *_each("<S>.$(<P>)", "split rsplit"),
        *_each("<S>.$(<P>, <K>)", "split rsplit"),
        *_each("$(<L>)", "list sorted tuple"),
        *_each("sorted(set(<L>).$(STOP))", "union intersection difference"),
        *("<S>.split(maxsplit=<K>)", "<S>.rsplit(',', maxsplit=1)", "list(<S>)", "[<S>, <S>]"),
        *("<L>[<K>:]", "<L>[<K>:<K>]", "<L> + <L>", "list(reversed(<L>))", "WORD.findall(<S>)"),
        *("re.findall(r'\\b\\w+\\b', <S>)", "re.findall('[a-z]+', <S>)", "re.split(',', <S>)"),
        *("[<S> for S in <L> if <B>]", "[S for T in <L> for S in T if <B>]", "list(letters(<S>))"),
        *("list(map(str.upper, <L>))", "list(filter(None, <L>))", "sorted({<S> for S in <L>})"),
        *("[len(S[:K].split()[-1:]) for K in (2, 4, 9)]", "[S[K:].split() for K in range(3)]"),
        *(
            "re.split(r'\\W+', <S>)",
            "WORD.split(<S>)",
            "next(csv.reader([<S>]))",
            "longer(<S>, <K>)",
        ),
        *("re.compile('a+').findall(<S>)", "list(Counter(<L>).keys())"),
    ],
    "M": ["[<I> for S in <L>]", "list(range(<K>))", "list(range(<K>, len(<S>)))", "[<I>, <K>]"],
    "I": [
        *_each("<I> $ <I>", "+ - * // % & | ^"),
        *_each("<I> $ <K>", "** << >> // %"),
        *_each("$<I>", "- + ~"),
        *_each("$(<F>)", "int round math.floor math.ceil math.trunc"),
        *_each("<S>.$(<P>)", "find rfind index rindex count"),
        *_each("<W>.$", "year month day hour minute second microsecond weekday() isoweekday()"),
        *_each("<D>.$", "year month day weekday() toordinal() isocalendar().week"),
        *_each("(<W> - <W>).$", "days seconds"),
        *_each("$(<M>)", "sum min max len"),
        *_each("$(<I>, <I>)", "min max"),
        *_each("PAIR.search(<S>).$()", "start end"),
        *("int(<N>)", "int(<B>)", "int(<N>, 16)", "len(<S>)", "len(<L>)", "abs(<I>)", "ord(<S>)"),
        *("<B> + <B>", "sum(<B> for S in <L>)", "divmod(<I>, <K>)[1]", "<I>.bit_length()"),
        *("(<D> - <D>).days", "round(<I>, <K>)", "<J>['a']", "<J>.get('a', <K>)", "len(<J>['l'])"),
        *("len(frozenset(<L>))", "sum(E['a'] for E in <J>['l'])", "urlsplit(<S>).port"),
    ],
    "F": [
        *_each("<F> $ <F>", "+ - * / // %"),
        *_each("<I> $ <F>", "+ * / //"),
        *_each("math.$(<F>)", "sqrt log log2 log10 log1p exp sin cos tan asin acos atan fabs"),
        *_each("math.$(<F>)", "radians degrees"),
        *_each("math.$(<F>, <F>)", "pow hypot atan2"),
        *_each("$(<F>, <I>)", "min max"),
        *_each("$([<F>, <F>])", "min max sum math.fsum"),
        *("float(<N>)", "float(<I>)", "<I> / <I>", "-<F>", "abs(<F>)", "round(<F>, <K>)"),
        *("round(<I> / 1000, ndigits=2)", "<F> ** 2", "(<W> - <W>).total_seconds()", "<J>['f']"),
        *("<W>.timestamp()", "<J>.get('f', 0.5)"),
    ],
    "B": [
        *(
            f"<{a}> {o} <{b}>"
            for a, b in ("II", "IF", "FF", "SS", "DD", "WW", "XX")
            for o in ("<", "==")
        ),
        *_each("<I> $ <F>", "!= <= > >="),
        *_each("<S> $ <P>", "== != >= <"),
        *_each("<S>.is$()", "alnum alpha decimal digit numeric lower upper title space"),
        *_each("<S>.is$()", "ascii identifier printable"),
        *_each("<S>.$(<P>)", "startswith endswith"),
        *_each("math.$(<F>)", "isnan isinf isfinite"),
        *_each("set(<L>).$(STOP)", "issubset issuperset isdisjoint"),
        *_each("$(<B> for S in <L>)", "any all"),
        *_each("re.$('a', <S>) is None", "match search fullmatch"),
        *_each("<B> $ <B>", "and or & | ^"),
        *("<S>.endswith((<P>, 'b'))", "<P> in <S>", "<S> in STOP", "<S> not in ('a', <P>)"),
        *("<X> in NAMES", "<I> in {1, 2}", "<P> in <L>", "<I> in range(5)", "<F> in [<F>, F]"),
        *("not <X>", "bool(<X>)", "<X> is None", "<B> is not True", "<K> < <I> <= <F>"),
        *("isinstance(<X>, (int, str))", "type(<X>) is float", "<F>.is_integer()", "(F,) == (F,)"),
        *("'a' in <J>", "'z' in <J>", "bool(<J>['o'])", "<J>.get('a') is None", "'S' in row"),
    ],
    "D": ["<W>.date()", "date.fromisoformat(<T>)", "date(2020, <K>, 1)", "date.fromtimestamp(<K>)"],
    "W": [
        *_each("datetime.strptime(<T>, '$')", "%Y-%m-%d %Y%m%d %Y-%m-%dT%H:%M:%S"),
        *("datetime.strptime(<T>, '%d/%b/%Y:%H:%M:%S %z')", "datetime.fromisoformat(<T>)"),
        *(
            "datetime.fromtimestamp(<I>)",
            "datetime.fromtimestamp(<I>, tz=UTC)",
            "<W> - (<W> - <W>)",
        ),
        *("<W> + timedelta(days=<K>)", "<W> - timedelta(hours=5)", "datetime(2020, 1, <K>)"),
        *("<W>.astimezone(UTC)", "<W>.replace(minute=0)"),
    ],
    "J": ["json.loads(row['J'])"],
    "X": [
        *("<X> or <X>", "<X> and <X>", "<X> if <B> else <X>", "(<X>, <X>)", "(<S>, <I>)[<K>]"),
        *(
            "{'a': <X>, 'b': <S>}",
            "{<S>: <I>}",
            "{S: <I> for S in <L>}",
            "dict(a=<I>)",
            "NAMES[<X>]",
        ),
        *("grade(<F>)", "grade(<I>, limit=<I>)", "(I := <I>)", "row.get('Q', <X>)", "<W>.time()"),
        *("list(zip(<L>, <M>))", "list(enumerate(<L>, <K>))", "list(pairwise(<L>))", "<D> + <W>"),
        *_each("list($(<L>[:4], 2))", "combinations permutations"),
        *_each("list(Counter(<L>).$())", "values items most_common"),
        *_each("PAIR.fullmatch(<S>).$()", "groups groupdict span"),
        *("Decimal(<N>).quantize(Decimal('0.1'))", "parse_qs(<S>)", "(<S>, <I>, <F>)[<K>:]", "<J>"),
        *("<J>.get('o')", "<J>['l']", "<J>.get('o', {}).get('a')", "<J>['l'][<K>]", "<J>['n'][0]"),
    ],
}
if sys.version_info < (3, 12):
    TEMPLATES["W"].append("datetime.utcfromtimestamp(<I>)")
STATEMENTS = [
    *["yield <X>, <X>"] * 6,
    *_each("$ = <$>", "S I F L W"),
    *("I += <I>", "S += <S>", "F *= <F>", "S, T = <L>", "S, *L = <L>", "*L, S, T = <L>"),
    *("I, X = map(int, <L>)", "task.count('a')", "task.count(<P> + 'n', <K>)", "assert <B>"),
    *(
        "yield from ((S, <I>) for S in <L>)",
        "yield from Counter(<L>).items()",
        "if <B>: yield from <I>",
        "if <B>: return",
    ),
    *("if <B>: raise ValueError(<S>)", "if <B>: yield <X>"),
]
BLOCKS = [
    *["if <B>:\n@", "if <X>:\n@\nelif <B>:\n@\nelse:\n@", "for S in <L>:\n@"] * 2,
    "for K, S in enumerate(<L>):\n    if <B>: continue\n@",
    "for S in <L>:\n@\n    if <B>: break\nelse:\n@",
    "for S in (S[1:] for S in <L>):\n    yield S, <I>",
    "for I in range(len(<L>)):\n@",
    "for X in (<X>, 1):\n@",
    "for S in ('a', 'é'):\n@",
    "for E in <J>['l']:\n    yield E.get('b'), E['f']",
    "K = 0\nwhile K < len(<L>[:4]):\n    K += 1\n    if <B>: continue\n    yield K, <X>",
    "try:\n@\nexcept (ValueError, TypeError) as e:\n    task.count('bad')\n    yield 0, str(e)",
]
_numbers = itertools.count()


def load(source, name="mapper"):
    """The function that some source defines, as if in a file of its own."""
    file = f"<program {next(_numbers)}>"
    linecache.cache[file] = (0, None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec"), scope := {"__name__": "program"})
    return scope[name]


class Dice(random.Random):
    def expression(self, kind, depth):
        # K stays small, since it may be a width or a power.
        if kind != "K" and self.random() < (0.6 if kind == "X" else 0.03):
            kind = self.choice("SSIIFFBLDWMNX")
        if kind in TEMPLATES and (kind in "BMJ" or (depth > 0 and self.random() < 0.7)):
            return f"({self.fill(self.choice(TEMPLATES[kind]), depth - 1)})"
        if kind in POOLS and self.random() < (0.8 if kind in "KP" else 0.15):
            return f"{kind}{self.randrange(len(POOLS[kind]))}"  # This names a constant.
        return kind

    def fill(self, template, depth):
        while True:
            text = re.sub(r"<([A-Z])>", lambda hole: self.expression(hole[1], depth), template)
            # Python 3.11 takes no quotes inside an f-string, and no version a walrus everywhere.
            is_nested = template.startswith("f'") and text.count("'") > 2
            if not (is_nested or (" for " in template and ":=" in text)):
                return text

    def block(self, depth):
        lines = []
        for _ in range(self.randint(1, 3)):
            text = self.fill(self.choice(BLOCKS if self.random() < depth / 4 else STATEMENTS), 1)
            for line in text.split("\n"):
                lines += (
                    [f"    {each}" for each in self.block(depth - 1)] if line == "@" else [line]
                )
        return lines

    def source(self, body=None):
        lines = [f"{name} = row.get({name!r})" for name in "SNIFDWTKPLX"]
        lines += body or [*self.block(2), self.fill("yield <S>, <X>", 2)]
        constants = [
            f"{kind}{number} = {_source_of(value)}"
            for kind, pool in POOLS.items()
            for number, value in enumerate(pool)
        ]
        text = "\n    ".join(["def mapper(row):", *lines])
        used = [line for line in constants if re.search(rf"\b{line.split()[0]}\b", text)]
        return "\n".join([HEADER, *used, text, ""])

    def records(self, count):
        """Each column draws on a few values, so that some are clean and some are not."""
        pools = {
            name: self.sample(pool, self.randint(1, min(len(pool), 9)))
            for name, pool in POOLS.items()
        }
        # A kernel reads times only if one of the first few is good.
        pools["T"] += [self.choice(GOOD_STAMPS)] * 3
        pools["L"] = [self.choices(pools["S"], k=self.randrange(4)) for _ in range(5)]
        pools["X"] = self.sample(ODD + INTS + FLOATS + STRINGS, 6)
        pools["J"] = self.json_lines()
        for name in "SNIFDWL":
            pools[name] += [None] * (self.random() < 0.15)
        return [{name: self.choice(pool) for name, pool in pools.items()} for _ in range(count)]

    def json_lines(self):
        kinds = {"a": INTS[:9], "b": STRINGS, "f": FLOATS[:7], "n": [[], [1.0, 2], [0.5, None]]}
        for name in kinds:
            kinds[name] = kinds[name] + self.choice([[], [], [None], [None, 7, 2**64, True, "s"]])
        share = self.choice([1, 0.9, 0.5])

        def document(depth):
            fields = {name: self.choice(pool) for name, pool in kinds.items()}
            if depth:
                fields |= {"o": document(0), "l": [document(0) for _ in range(self.randrange(3))]}
            return {name: value for name, value in fields.items() if self.random() < share}

        is_ascii = self.random() < 0.5
        lines = [json.dumps(document(1), ensure_ascii=is_ascii) for _ in range(12)]
        return lines + self.sample(BAD_JSON, self.choice([0, 0, 1, 3]))


def _source_of(value):
    return f"float('{value}')" if type(value) is float else ascii(value).replace("datetime.", "")
