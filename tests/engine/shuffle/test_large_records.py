"""Large keys and values of every type are weighed, so few of them are objects at a time."""

import tracemalloc
from decimal import Decimal

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from howdah_engine.columnar.key_bytes import key_bytes
from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.snapshots import immutable_or_pickled, key_size, snapshot
from howdah_engine.formats import OutputFormat
from howdah_engine.job import Job
from tests.engine.python.test_collector import collected
from tests.engine.running import SORT_MB, run
from tests.engine.strategies import Point

SIZE = 8 << 10
# Each gives a value of about `size` bytes.
LARGE = {
    "int": lambda size, n: (1 << 8 * size) + n,
    "negative int": lambda size, n: -(1 << 8 * size) - n,
    "Decimal": lambda size, n: Decimal(f"{n + 1}{'7' * 2 * size}"),
    "str": lambda size, n: "x" * size + str(n),
    "bytes": lambda size, n: b"x" * size + b"%d" % n,
    "int in a tuple": lambda size, n: (n, ((1 << 8 * size) + n,)),
    "Decimal in a named tuple": lambda size, n: Point(n, Decimal("7" * 2 * size)),
    "long tuple": lambda size, n: (n,) + (0.5,) * (size // 8),
}


@pytest.mark.parametrize("kind", LARGE)
def test_every_type_is_weighed(kind):
    value = LARGE[kind](SIZE, 1)
    sizes = (
        key_size(value),
        immutable_or_pickled(value)[1],
        snapshot(value)[1],
        snapshot({"a": value})[1],
    )
    assert min(sizes) >= SIZE


@pytest.mark.parametrize("kind", LARGE)
@pytest.mark.parametrize("as_key", [False, True])
def test_pairs_that_turn_large_end_a_batch_early(kind, as_key):
    items = [LARGE[kind](1, 1)] * 2000 + [LARGE[kind](SIZE, 1)] * 500
    pairs = [(item, 1) if as_key else (1, item) for item in items]
    counts = [len(keys) for keys, _ in collected(pairs, count=1000, room=20 * SIZE)]
    is_sampled = as_key and kind in ("str", "bytes")
    assert sum(counts) == 2500 and max(counts[-3:]) <= (127 if is_sampled else 21)


class Nothing(OutputFormat):
    def encode(self, key, value):
        return b""


def count(key, values):
    yield key, sum(1 for _ in values)


@pytest.mark.parametrize("kind", ["int", "Decimal"])
@pytest.mark.parametrize(
    "options",
    [{"reducer": sum}, {"reducer": max}, {"reducer": count}, {"reducers": 1}, {}],
    ids=["sum", "max", "function", "no reducer", "map-only"],
)
def test_a_task_holds_few_large_numbers_as_objects(tmp_path, kind, options):
    size, values = 48 << 10, 150

    def mapper(line):
        for n in range(int(line)):
            yield n % 3, LARGE[kind](size, n)

    job = Job(mapper, output_format=Nothing(), **options)

    def peak_bytes(records):
        tracemalloc.start()
        try:
            done = run(tmp_path, job, str(records), {SORT_MB: 8})
            assert done.counters["MAP_OUTPUT_RECORDS"] == records
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    run(tmp_path, job, "6", {SORT_MB: 8})  # What a first job imports does not count.
    # Any job has buffers of a fixed size. Older versions of msgpack take 1 MiB for theirs.
    fixed, peak = peak_bytes(1), peak_bytes(values)
    assert peak - fixed < size * values // 3
    assert peak < size * values // 2


@pytest.mark.parametrize("kind", ["int", "Decimal", "long tuple"])
def test_what_a_long_key_sorts_by_is_counted_from_the_start(kind):
    assert Keys.of([LARGE[kind](SIZE, 1)]).at_full_size().sort is not None


@given(st.integers(1025, 20_000), st.integers(), st.sampled_from([1, -1]))
@example(2048, 0, -1)
@example(4096, -1, -1)
def test_a_long_int_is_the_same_key_as_its_decimal(bits, low, sign):
    number = sign * ((1 << bits) + low)
    digits = bytes(digit + 1 for digit in Decimal(number).as_tuple().digits).rstrip(b"\1")
    assert key_bytes(number) == key_bytes(Decimal(number)) < key_bytes(number + 1)
    assert sign < 0 or key_bytes(number).endswith(digits + b"\0")
