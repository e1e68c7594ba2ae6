"""Stands in for `-reducer aggregate`: a key `Type:id` says how its values are summed up."""

import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial, reduce
from itertools import pairwise
from operator import add

import pyarrow as pa

from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.kernels.arrays import starts_from
from howdah_engine.protocol.errors import JobMistake, show
from howdah_engine.streaming.key_fields import java_string
from howdah_engine.streaming.lines import PairColumns, as_columns

_TYPE_SUFFIX = re.compile(rb"(?<=[0-9.])[dDfF]$")  # Java reads "1.5f".


class _Aggregator(ABC):
    @abstractmethod
    def add(self, values: list[bytes]) -> None: ...

    @abstractmethod
    def report(self) -> bytes: ...

    def partial_values(self) -> list[bytes]:
        """Values that stand for all those added."""
        return [self.report()]


class _Fold(_Aggregator):
    """For a type whose result is itself a value, and so stands for all the values before."""

    def __init__(self, fold: Callable[[list[bytes]], bytes]) -> None:
        self._fold = fold
        self._so_far: list[bytes] = []

    def add(self, values: list[bytes]) -> None:
        self._so_far = [self._fold(self._so_far + values)]

    def report(self) -> bytes:
        return self._so_far[0]


class _Distinct(_Aggregator):
    def __init__(self) -> None:
        self._seen: set[bytes] = set()

    def add(self, values: list[bytes]) -> None:
        self._seen.update(values)

    def report(self) -> bytes:
        return b"%d" % len(self._seen)

    def partial_values(self) -> list[bytes]:
        return sorted(self._seen)


class _Histogram(_Aggregator):
    def __init__(self) -> None:
        self._counts: Counter[bytes] = Counter()

    def add(self, values: list[bytes]) -> None:
        for value, times in Counter(values).items():
            item, tab, count = value.rpartition(b"\t")
            self._counts[item if tab else value] += times * (int(count) if tab else 1)

    def report(self) -> bytes:
        counts = sorted(self._counts.values())
        mean = sum(counts) / len(counts)
        squares = reduce(add, ((count - mean) * (count - mean) for count in counts))
        whole = (len(counts), counts[0], counts[len(counts) // 2], counts[-1])
        spread = math.sqrt(squares / len(counts))
        return b"%d\t%d\t%d\t%d\t%b\t%b" % (*whole, java_double(mean), java_double(spread))

    def partial_values(self) -> list[bytes]:
        return [b"%b\t%d" % pair for pair in self._counts.items()]


def _double_sum(values: list[bytes]) -> bytes:
    try:
        numbers = list(map(float, values))
    except ValueError:
        numbers = [float(_TYPE_SUFFIX.sub(b"", value)) for value in values]
    return java_double(reduce(add, numbers, 0.0))  # `sum` corrects its rounding, unlike Java.


def _chosen_string(choose: Callable[..., bytes], values: list[bytes]) -> bytes:
    return choose(values, key=None if b"".join(values).isascii() else _utf16)


_TYPES: dict[str, Callable[[], _Aggregator]] = {
    "LongValueSum": partial(_Fold, lambda values: b"%d" % sum(map(int, values))),
    "LongValueMax": partial(_Fold, lambda values: b"%d" % max(map(int, values))),
    "LongValueMin": partial(_Fold, lambda values: b"%d" % min(map(int, values))),
    "DoubleValueSum": partial(_Fold, _double_sum),
    "StringValueMax": partial(_Fold, partial(_chosen_string, max)),
    "StringValueMin": partial(_Fold, partial(_chosen_string, min)),
    "UniqValueCount": _Distinct,
    "ValueHistogram": _Histogram,
}
_BY_LOWER_NAME = {name.lower().encode(): make for name, make in _TYPES.items()}


def reduce_aggregates(batches: Iterator[PairBatch]) -> Iterator[PairColumns]:
    for finished in _aggregated(batches):
        yield as_columns([(key.partition(b":")[2], each.report()) for key, each in finished])


def combine_aggregates(batches: Iterator[PairBatch]) -> Iterator[PairColumns]:
    for finished in _aggregated(batches):
        yield as_columns(
            [(key, value) for key, each in finished for value in each.partial_values()]
        )


def java_double(number: float) -> bytes:
    if not math.isfinite(number):
        return b"NaN" if math.isnan(number) else b"Infinity" if number > 0 else b"-Infinity"
    if not number or 1e-3 <= abs(number) < 1e7:
        return repr(number).encode()
    digits, _, exponent = f"{Decimal(repr(number)).normalize():E}".partition("E")
    return f"{digits}{'' if '.' in digits else '.0'}E{int(exponent)}".encode()


def _aggregated(batches: Iterator[PairBatch]) -> Iterator[list[tuple[bytes, _Aggregator]]]:
    """Yield the keys whose values have all been added. A batch's last key may go on in the next."""
    groups: list[tuple[bytes, _Aggregator]] = []
    for batch in batches:
        values = batch.values.cast(pa.binary()).fill_null(b"").to_pylist()
        bounds = pairwise(starts_from(batch.counts()).tolist())
        for key, (start, end) in zip(batch.keys.column.to_pylist(), bounds, strict=True):
            if not groups or groups[-1][0] != key:
                groups.append((key, _aggregator_for(key)))
            try:
                groups[-1][1].add(values[start:end])
            except ValueError as error:
                raise JobMistake(
                    f"aggregate needs numbers for the key {show(key.decode(errors='replace'))}: "
                    f"{error}. Have the mapper print Type:id, a tab, and the number."
                ) from None
        if len(groups) > 1:
            yield groups[:-1]
            groups = groups[-1:]
    if groups:
        yield groups


def _aggregator_for(key: bytes) -> _Aggregator:
    name, colon, _ = key.partition(b":")
    if not colon or (make := _BY_LOWER_NAME.get(name.lower())) is None:
        raise JobMistake(
            f"aggregate cannot use the key {show(key.decode(errors='replace'))}. Have the mapper "
            f"print Type:id as the key, where Type is one of {', '.join(_TYPES)}."
        )
    return make()


def _utf16(value: bytes) -> bytes:
    return java_string(value).encode("utf-16-be")
