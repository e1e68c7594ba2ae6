"""Stands in for `-reducer aggregate`: a key `Type:id` says how its values are summed up."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial, reduce
from itertools import chain, groupby, pairwise
from operator import add, itemgetter

import pyarrow as pa

from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.formats.reading.batches import sized_lists
from howdah_engine.kernels.arrays import starts_from
from howdah_engine.protocol.errors import JobMistake, show
from howdah_engine.streaming.key_fields import java_string
from howdah_engine.streaming.lines import PairColumns, as_columns

_TYPE_SUFFIX = re.compile(rb"(?<=[0-9.])[dDfF]$")  # Java reads "1.5f".

Values = list[bytes]
# An aggregator takes a key's values, a batch at a time. In the last step, which is the reducer's,
# it gives the result. In a combiner it gives values that stand for all those.
Aggregator = Callable[[Iterator[Values], bool], Values]


def _folded(fold: Callable[[Values], bytes], parts: Iterator[Values], is_last: bool) -> Values:
    """For a type whose result is itself a value, and so stands for all the values before."""
    so_far: Values = []
    for values in parts:
        so_far = [fold(so_far + values)]
    return so_far


def _distinct(parts: Iterator[Values], is_last: bool) -> Values:
    seen = set(chain.from_iterable(parts))
    return [b"%d" % len(seen)] if is_last else sorted(seen)


def _histogram(parts: Iterator[Values], is_last: bool) -> Values:
    items: Counter[bytes] = Counter()
    for values in parts:
        for value, times in Counter(values).items():
            item, tab, count = value.rpartition(b"\t")
            items[item if tab else value] += times * (int(count) if tab else 1)
    if not is_last:
        return [b"%b\t%d" % pair for pair in items.items()]
    counts = sorted(items.values())
    mean = sum(counts) / len(counts)
    squares = reduce(add, ((count - mean) * (count - mean) for count in counts))
    whole = (len(counts), counts[0], counts[len(counts) // 2], counts[-1])
    spread = math.sqrt(squares / len(counts))
    return [b"%d\t%d\t%d\t%d\t%b\t%b" % (*whole, java_double(mean), java_double(spread))]


def _double_sum(values: list[bytes]) -> bytes:
    try:
        numbers = list(map(float, values))
    except ValueError:
        numbers = [float(_TYPE_SUFFIX.sub(b"", value)) for value in values]
    return java_double(reduce(add, numbers, 0.0))  # `sum` corrects its rounding, unlike Java.


def _chosen_string(choose: Callable[..., bytes], values: list[bytes]) -> bytes:
    return choose(values, key=None if b"".join(values).isascii() else _utf16)


_TYPES: dict[str, Aggregator] = {
    "LongValueSum": partial(_folded, lambda values: b"%d" % sum(map(int, values))),
    "LongValueMax": partial(_folded, lambda values: b"%d" % max(map(int, values))),
    "LongValueMin": partial(_folded, lambda values: b"%d" % min(map(int, values))),
    "DoubleValueSum": partial(_folded, _double_sum),
    "StringValueMax": partial(_folded, partial(_chosen_string, max)),
    "StringValueMin": partial(_folded, partial(_chosen_string, min)),
    "UniqValueCount": _distinct,
    "ValueHistogram": _histogram,
}
_BY_LOWER_NAME = {name.lower().encode(): aggregator for name, aggregator in _TYPES.items()}


def aggregate(batches: Iterator[PairBatch], size: int, is_last: bool) -> Iterator[PairColumns]:
    """Aggregate sorted batches, and give the pairs about `size` bytes at a time."""
    return map(as_columns, sized_lists(_aggregated(batches, is_last), size))


def java_double(number: float) -> bytes:
    if not math.isfinite(number):
        return b"NaN" if math.isnan(number) else b"Infinity" if number > 0 else b"-Infinity"
    if not number or 1e-3 <= abs(number) < 1e7:
        return repr(number).encode()
    digits, _, exponent = f"{Decimal(repr(number)).normalize():E}".partition("E")
    return f"{digits}{'' if '.' in digits else '.0'}E{int(exponent)}".encode()


def _aggregated(batches: Iterator[PairBatch], is_last: bool) -> Iterator[tuple[bytes, bytes]]:
    for key, parts in groupby(chain.from_iterable(map(_groups, batches)), itemgetter(0)):
        name, colon, own_id = key.partition(b":")
        if not colon or (aggregator := _BY_LOWER_NAME.get(name.lower())) is None:
            raise JobMistake(
                f"aggregate cannot use the key {show(key.decode(errors='replace'))}. Have the "
                f"mapper print Type:id as the key, where Type is one of {', '.join(_TYPES)}."
            )
        try:
            results = aggregator(map(itemgetter(1), parts), is_last)
        except pa.ArrowInvalid:  # This comes from getting the next batch, and is no job's fault.
            raise
        except ValueError as error:
            raise JobMistake(
                f"aggregate needs numbers for the key {show(key.decode(errors='replace'))}: "
                f"{error}. Have the mapper print Type:id, a tab, and the number."
            ) from None
        for value in results:
            yield own_id if is_last else key, value


def _groups(batch: PairBatch) -> Iterator[tuple[bytes, Values]]:
    """Each key with its values. The last key may go on in the next batch."""
    values = batch.values.cast(pa.binary()).fill_null(b"").to_pylist()
    bounds = pairwise(starts_from(batch.counts()).tolist())
    for key, (start, end) in zip(batch.keys.column.to_pylist(), bounds, strict=True):
        yield key, values[start:end]


def _utf16(value: bytes) -> bytes:
    return java_string(value).encode("utf-16-be")
