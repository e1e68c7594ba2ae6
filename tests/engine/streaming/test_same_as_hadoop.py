"""Differential tests against Hadoop's own classes, from the jars that pyspark carries."""

import importlib.util
import random
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from howdah_engine.shuffle.partitions import partition_of_hash
from howdah_engine.streaming.key_fields import comparator_bytes, field_hashes
from howdah_engine.streaming.key_specs import parse_key_specs
from tests.needs import need

MAPRED = "org.apache.hadoop.mapred."
LIB = f"{MAPRED}lib."
TEXT = "org.apache.hadoop.io.Text"


@pytest.fixture(scope="module")
def ask_hadoop(tmp_path_factory):
    need(shutil.which("javac"), "a JDK")
    jars = Path(need(importlib.util.find_spec("pyspark"), "pyspark").origin).with_name("jars")
    folder = tmp_path_factory.mktemp("oracle")
    class_path = f"{folder}:{jars}/*"
    source = Path(__file__).with_name("HadoopOracle.java")
    hadoop_jars = ":".join(map(str, jars.glob("hadoop-client-*.jar")))
    subprocess.run(["javac", "-proc:none", "-cp", hadoop_jars, "-d", folder, source], check=True)

    def ask(questions):
        def encoded(field):
            return (field if isinstance(field, bytes) else str(field).encode()).hex()

        file = folder / "questions"
        file.write_text("".join(" ".join(map(encoded, fields)) + "\n" for fields in questions))
        options = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", class_path]
        done = subprocess.run(["java", *options, "HadoopOracle", file], capture_output=True)
        assert done.returncode == 0, done.stderr.decode()[-4000:]
        return [list(map(int, line.split())) for line in done.stdout.splitlines()]

    return ask


PIECES = [b"", b"a", b"b", b"ab", b"\x00", b"\x01", b" ", b"\xc3\xa9", "😀".encode(), b"\xff"]
PIECES += [b"\xed\xa0\x80", b"\xe2\x82", b"\xef\xbf\xae"]


def random_number(rng):
    whole = rng.choice([1, 2, 9, 10, 11, 100, 10**25, 10**25 + 1, rng.randrange(1, 10**6)])
    whole, fraction = rng.choice([(whole, ""), (whole, ".5"), (whole, ".05"), (0, ".25"), (0, "")])
    return f"{rng.choice(['', '-']) if whole or fraction else ''}{whole}{fraction}".encode()


def random_keys(rng, separator, numbers=False):
    def field():
        return random_number(rng) if numbers else b"".join(rng.choices(PIECES, k=rng.randrange(4)))

    keys = {separator.join(field() for _ in range(rng.randint(1, 4))) for _ in range(300)}
    return sorted(keys)


def random_options(rng, numbers=False):
    def spec():
        first, last = sorted(rng.choices(range(1, 5), k=2))
        if numbers:  # Hadoop orders equal numbers by what follows them, so nothing may.
            return rng.choice(
                [f"-k{first},{first}n", f"-k{first}nr,{first}", f"-k{first},{first}rn"]
            )
        start, end = sorted(rng.choices(range(1, 4), k=2))
        ranges = [f"{first}", f"{first}.{start}", f" {first},{last}", f"{first},{last}.{end}"]
        return f"-k{rng.choice([*ranges, f'{first}.{start},{first}.{end}'])}{rng.choice(['', 'r'])}"

    return " ".join(spec() for _ in range(rng.randint(1, 3))) + rng.choice(["", "", " -r"])


def test_key_fields_give_hadoops_partitions_and_order(ask_hadoop):
    rng = random.Random(1)
    cases = [("partition", b"\t", "", random_keys(rng, b"\t"))]
    plain_numbers = sorted({random_number(rng) for _ in range(300)})
    cases += [("compare", b"\t", flag, plain_numbers) for flag in ("-n", "-nr", "-r", "-k1,1 -n")]
    for number in range(120):
        separator, numbers = rng.choice([b"\t", b",", b"|"]), number % 3 == 2
        options, keys = random_options(rng, numbers), random_keys(rng, separator, numbers)
        cases.append(("compare" if number % 3 else "partition", separator, options, keys))

    questions, ours = [], []
    for question, separator, options, keys in cases:
        column = pa.array(keys, pa.binary())
        specs = parse_key_specs(options)[0] if options else []
        if question == "partition":
            ours.append(
                partition_of_hash(field_hashes(column, specs, separator), 2**31 - 1).tolist()
            )
        else:
            order = comparator_bytes(column, specs, separator).to_pylist()
            keys = [key for _, key in sorted(zip(order, keys, strict=True))]
            ours.append(keys)
        questions.append((question, separator, options, *keys))

    for case, our, theirs in zip(cases, ours, ask_hadoop(questions), strict=True):
        if case[0] == "partition":
            assert our == theirs, case[:3]
        else:
            wrong = [our[row : row + 2] for row in np.flatnonzero(np.array(theirs) > 0)]
            assert not wrong, case[:3]
            assert min(theirs) < 0


def lines_of_pairs(rng):
    keys = random_keys(rng, b".")
    rng.shuffle(keys)
    return b"".join(
        b"%b\t%d%b" % (key, n, rng.choice([b"\n", b"\r\n"])) for n, key in enumerate(keys)
    )


def lines_of_numbers(rng):
    keys = sorted({b"%b,%b" % (rng.choice(PIECES[1:4]), random_number(rng)) for _ in range(300)})
    rng.shuffle(keys)
    return b"".join(key + b"\tv\n" for key in keys)


def lines_to_aggregate(rng):
    def word():
        return rng.choice(["a", "b", "é", "😀", "\uffee", "zz"])

    values = {
        "LongValueSum": lambda: rng.randrange(-(10**12), 10**12),
        "longvaluemax": lambda: rng.randrange(-100, 100),
        "LongValueMin": lambda: f"+{rng.randrange(100)}",
        "StringValueMax": word,
        "StringValueMin": word,
        "UniqValueCount": lambda: rng.randrange(30),
        "ValueHistogram": lambda: word() + rng.choice(["", f"\t{rng.randrange(1, 9)}"]),
    }
    lines = [
        f"{kind}:{rng.randrange(8)}\t{make()}\n" for kind, make in values.items() for _ in range(90)
    ]
    doubles = [
        "3",
        "1e7",
        "9999999.5",
        "0.001",
        "1e-4",
        "-1.25e300",
        "1.5f",
        "NaN",
        "-Infinity",
        "0",
    ]
    lines += [f"DoubleValueSum:d{n}\t{text}\n" for n, text in enumerate(doubles)] * 2
    rng.shuffle(lines)
    return "".join(lines).encode()


def lines_of_fields(rng):
    def line(number):
        return ",".join([f"k{number}", *rng.choices(["", "a", "bc"], k=rng.randrange(6))]) + "\n"

    return "".join(map(line, range(100))).encode()


AS_TEXT = {"mapred.output.key.class": TEXT}
KEY_VALUE = {"mapred.input.format.class": f"{MAPRED}KeyValueTextInputFormat", **AS_TEXT}
CAT = ["-mapper", "cat", "-reducer", "cat"]
BY_FIELDS = {
    "map.output.key.field.separator": ",",
    "mapred.partitioner.class": f"{LIB}KeyFieldBasedPartitioner",
    "mapred.text.key.partitioner.options": "-k1,1",
    "mapred.output.key.comparator.class": f"{LIB}KeyFieldBasedComparator",
    "mapred.text.key.comparator.options": "-k2,2nr -k1,1",
}
SELECT = f"{LIB}FieldSelectionMapReduce"
# For each job: its input, its properties, Streaming's options, and what they come to in Java.
JOBS = {
    "hash partitioner": (lines_of_pairs, {"mapred.reduce.tasks": 5}, CAT, KEY_VALUE),
    "splits": (
        lines_of_pairs,
        {"mapred.reduce.tasks": 0, "mapred.max.split.size": 201},
        ["-mapper", f"{LIB}IdentityMapper"],
        {"fs.local.block.size": 201, "fs.file.impl.disable.cache": "true"},
    ),
    "offset keys": (lines_of_pairs, {"mapred.reduce.tasks": 3}, [], {}),
    "key fields": (lines_of_numbers, {"mapred.reduce.tasks": 3, **BY_FIELDS}, CAT, KEY_VALUE),
    "aggregate": (
        lines_to_aggregate,
        {"mapred.reduce.tasks": 2},
        ["-mapper", "cat", "-reducer", "aggregate"],
        {**KEY_VALUE, "mapred.reducer.class": f"{LIB}aggregate.ValueAggregatorReducer"},
    ),
    "field selection": (
        lines_of_fields,
        {
            "mapred.data.field.separator": ",",
            "map.output.key.value.fields.spec": "2,0:1,3-",
            "reduce.output.key.value.fields.spec": "1-2:5,0-",
        },
        ["-mapper", SELECT, "-reducer", SELECT],
        {**AS_TEXT, "mapred.mapper.class": SELECT, "mapred.reducer.class": SELECT},
    ),
}


def test_whole_jobs_write_the_same_files_as_hadoops_local_runner(ask_hadoop, stream, tmp_path):
    questions = []
    for name, (make_input, conf, _, in_java) in JOBS.items():
        (tmp_path / name).write_bytes(make_input(random.Random(name)))
        properties = {"hadoop.tmp.dir": tmp_path / "tmp", **conf, **in_java}
        properties["mapreduce.jobtracker.staging.root.dir"] = tmp_path / "staging"
        words = (word for pair in properties.items() for word in pair)
        questions.append(("job", tmp_path / name, tmp_path / f"{name}.hadoop", *words))
    ask_hadoop(questions)
    for name, (_, conf, options, _) in JOBS.items():
        theirs = [part.read_bytes() for part in sorted(tmp_path.glob(f"{name}.hadoop/part-*"))]
        assert any(theirs)
        ours = stream(*options, conf=conf, input=name, maps=None).parts
        if name == "splits":  # Hadoop numbers its maps by size, and howdah in input order.
            theirs.sort(key=lambda part: int(part.partition(b"\t")[0]))
        assert ours == theirs, name


def test_keys_that_tie_are_ordered_by_their_bytes_and_so_stay_together():
    keys = [b"01", b"1", b"1x", b"-0", b"0", b"word", b"0.0"]
    specs, _ = parse_key_specs("-rn")
    order = comparator_bytes(pa.array(keys), specs, b"\t").to_pylist()
    ordered = [key for _, key in sorted(zip(order, keys, strict=True))]
    assert ordered == [b"01", b"1", b"1x", b"-0", b"0", b"0.0", b"word"]
