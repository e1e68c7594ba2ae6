"""A job's own `read` or `generate` may yield one object again and again."""

import threading
from dataclasses import dataclass, field

import pytest

from howdah_engine.formats import Generated, InputFormat
from howdah_engine.job import Job, batch
from tests.engine.running import run


@dataclass
class Reading:
    n: int = 0


@dataclass
class Uncopyable(Reading):
    lock: object = field(default_factory=threading.Lock)


def reused(kind):
    row, items, data, reading, uncopyable = {}, [0], bytearray(1), Reading(), Uncopyable()
    for n in range(20):
        row["n"] = items[0] = data[0] = reading.n = uncopyable.n = n
        yield {
            "dict": row,
            "list": items,
            "list in a new dict": {"n": items},
            "list in a new tuple": (items,),
            "bytearray": data,
            "memoryview": memoryview(data),
            "object": reading,
            "uncopyable": uncopyable,
        }[kind]


def number_in(record):
    if isinstance(record, Reading):
        return record.n, None
    if isinstance(record, int):
        return record, None
    return number_in(record["n" if isinstance(record, dict) else 0])


@dataclass
class Reads(InputFormat):
    kind: str

    def read(self, file):
        return reused(self.kind)


@dataclass
class Generates(Generated):
    kind: str

    def generate(self, part):
        return reused(self.kind)


def numbers_from(folder, mapper, format):
    source = "x" if format.reads_files else [""]
    return list(map(int, run(folder, Job(mapper, input_format=format), source).records()))


@pytest.mark.parametrize("format", [Reads, Generates])
@pytest.mark.parametrize(
    "kind",
    [
        *("dict", "list", "list in a new dict", "list in a new tuple"),
        *("bytearray", "memoryview", "object", "uncopyable"),
    ],
)
def test_a_mapper_gets_each_record_as_it_was_yielded(tmp_path, format, kind):
    assert numbers_from(tmp_path, number_in, format(kind)) == list(range(20))


@pytest.mark.parametrize("format", [Reads, Generates])
def test_so_does_a_batch_mapper(tmp_path, format):
    mapper = batch(lambda rows: (rows["n"], None))
    assert numbers_from(tmp_path, mapper, format("dict")) == list(range(20))
