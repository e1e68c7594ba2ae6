"""Forecasts a whole job's time, shuffle and output from its runs on a sample.

Pairs grow in step with the input, but distinct keys grow more slowly, and sizes follow the one or
the other. So the keys of the whole input are estimated from how often the sample's keys repeat. The
two runs then tell what a key and a pair each add: if 100 keys in 100 pairs gave 1,000 bytes, and
200 keys in 300 pairs gave 2,000, then a key adds 10 bytes, and a pair none.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import expm1, log1p
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from howdah.trial.runs import Map, Run, record_s, records_in
from howdah.trial.trying import Trial
from howdah_common.conf.properties import Conf
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.settings import ProcessSettings
from howdah_jobtracker.settings import JobSettings

_START_S = 0.4  # Starting, planning and committing a job take about this long.
_TASK_S = 0.01
_SHUFFLED = Counter.MAP_OUTPUT_MATERIALIZED_BYTES
_LEAST_REPEATS = 10  # Fewer keys than this that repeat say nothing about the rest.


class Slots(NamedTuple):
    maps: int
    reduces: int

    def within_limits(self, conf: Conf) -> "Slots":
        """Those that a job with these properties may use at once."""
        settings = JobSettings.from_conf(conf)
        limits = zip(self, (settings.running_maps, settings.running_reduces), strict=True)
        return Slots(*(min(slots, limit) if limit > 0 else slots for slots, limit in limits))


@dataclass(frozen=True)
class Forecast:
    seconds: float
    shuffle_bytes: float
    output_bytes: float


class KeyCounts:
    """How often each key of some maps occurs."""

    def __init__(self, maps: Sequence[Map]) -> None:
        self._batches = [pairs for each in maps for _, pairs in each.pairs]
        sources = [(n, source) for n, each in enumerate(maps) for source, _ in each.pairs]
        numbers = {source: number for number, source in enumerate(dict.fromkeys(sources))}
        self._sizes = list(map(len, self._batches))
        self._sources = np.repeat([numbers[source] for source in sources], self._sizes)
        self._ids: Any = np.zeros(0, int)
        if self._batches:
            keys = pa.concat_arrays([batch.keys.whole_bytes() for batch in self._batches])
            self._ids = keys.dictionary_encode().indices.to_numpy()
        self.counts = np.bincount(self._ids)
        self.pairs, self.distinct = len(self._ids), len(self.counts)

    def key(self, number: int) -> Any:
        row = int((self._ids == number).argmax())
        batch = int(np.searchsorted(np.cumsum(self._sizes), row, "right"))
        return self._batches[batch].keys.key_at(row - sum(self._sizes[:batch]))

    @cached_property
    def _seen_in(self) -> Any:
        """How many keys occur in 0, 1, 2 and so on of the input's batches.

        Neighbouring records often share a key, which says nothing of how common it is elsewhere.
        """
        found, last = np.zeros(self.distinct, int), np.full(self.distinct, -1)
        for own in np.split(np.arange(self.pairs), np.flatnonzero(np.diff(self._sources)) + 1):
            last[self._ids[own]] = source = self._sources[own[0]]
            found += last == source
        return np.bincount(found, minlength=4)

    def distinct_at(self, scale: float) -> float:
        """The distinct keys in `scale` times the input.

        This is Fisher's model for unseen species, in which keys' frequencies follow a gamma
        distribution. It is fitted to the keys that were seen once, twice and three times. At one
        end it has keys that are all equally common, and at the other Zipf's law.
        """
        if not self.pairs:
            return 0
        seen = self._seen_in
        if scale <= 1:
            return float((seen * (1 - (1 - scale) ** np.arange(len(seen)))).sum())
        once, twice, thrice = map(int, seen[1:4])
        unseen = once * (scale - 1)
        if once and twice >= _LEAST_REPEATS:
            slowing = 2 * twice / once
            spread = min(1, max(1e-9, 3 * thrice / twice - slowing))
            power = (1 - slowing / spread) or 1e-9
            unseen = once * expm1(power * log1p((scale - 1) * spread)) / (power * spread)
        return self.distinct + unseen


def forecast(trial: Trial, keys: KeyCounts, reducers: int, slots: Slots) -> Forecast:
    """`keys` are those of the sample's `sampled` maps."""
    run, smaller, maps = trial.sample, trial.smaller, len(trial.plan.splits)
    shuffle_scale = output_scale = scale = trial.scale(run.sampled)
    shuffle_bytes = trial.in_all(_SHUFFLED)
    if keys.pairs:
        fewer = keys if smaller is run else KeyCounts(smaller.sampled)
        pairs = fewer.pairs, keys.pairs, keys.pairs * scale
        distinct = fewer.distinct, keys.distinct, keys.distinct_at(scale)
        output_scale = _growth(trial, Counter.BYTES_WRITTEN, distinct, pairs)
        if run.counters[Counter.COMBINE_INPUT_RECORDS]:  # Each map then sends each key once.
            sent = _sent(smaller, fewer), _sent(run, keys), maps * keys.distinct_at(scale / maps)
            shuffle_bytes = run.counters[_SHUFFLED] * _growth(trial, _SHUFFLED, sent, pairs)
        shuffle_scale = shuffle_bytes / (run.counters[_SHUFFLED] or 1)

    setup_s = min(
        each.setup_s - each.setup_records * record_s(run.maps_of(each.input))
        for each in run.maps.values()
    )
    is_reused = ProcessSettings.from_conf(trial.plan.conf).reuse
    map_s = maps * _TASK_S + max(0, setup_s) * (min(maps, slots.maps) if is_reused else maps)
    for input in trial.places:
        own = run.maps_of(input)
        map_s += trial.record_s(input) * records_in(own) * trial.scale(own)
    map_s += shuffle_scale * sum(each.sorting_s for each in run.maps.values())
    # A reduce's time goes into taking values and into writing results, in unknown shares.
    reduce_s = reducers * _TASK_S + run.reducing_s * (shuffle_scale + output_scale) / 2
    return Forecast(
        _START_S + map_s / min(maps, slots.maps) + reduce_s / max(1, min(reducers, slots.reduces)),
        shuffle_bytes,
        run.counters[Counter.BYTES_WRITTEN] * output_scale,
    )


def _sent(run: Run, keys: KeyCounts) -> int:
    if len(run.maps) == 1:
        return keys.distinct
    return sum(KeyCounts([each]).distinct for each in run.maps.values())


def _growth(trial: Trial, counter: str, keys: Sequence[float], pairs: Sequence[float]) -> float:
    """By what factor a size grows. The figures are for the two runs, and then for the job."""
    size = trial.smaller.counters[counter] / (trial.sample.counters[counter] or 1)
    by_keys, by_pairs = keys[0] / keys[1], pairs[0] / pairs[1]
    # This share of the size follows the keys. Where both grew alike, a result per key is likelier.
    share = 1.0
    if by_keys > 1.05 * by_pairs:
        share = max(0, (size - by_pairs) / (by_keys - by_pairs))
    if share > 0.9:  # The rest is only that larger totals have more digits.
        share = 1
    return share * keys[2] / keys[1] + (1 - share) * pairs[2] / pairs[1]
