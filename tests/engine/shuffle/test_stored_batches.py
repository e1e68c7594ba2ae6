"""Stored batches give back their pairs however they are cut and joined, or are refused."""

import random
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest

from howdah_common.errors import UsageError
from howdah_engine.columnar import columns
from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.shuffle.stored_batches import decode, encode

VALUES = [
    *(None, True, False, -1, 2**63, 2**70, 0.5, "", "é\udcff", b"", b"\0", Decimal("1.10")),
    *(date(1, 1, 1), datetime(2020, 1, 1), timedelta(1), [1], (), (1, "a"), ("b", (None, 2))),
]


def some_batch(rng):
    def column(count):
        kinds = rng.sample(VALUES, rng.choice([1, 1, 2, len(VALUES)]))
        return columns.column_of(rng.choices(kinds, k=count + 3)).slice(3)

    counts = rng.choices(rng.choice([[1], [1, 1, 1, 5]]), k=rng.randint(1, 12))
    starts = None if max(counts) == 1 else np.cumsum([0, *counts])
    order = Keys(column(sum(counts))) if rng.random() < 0.3 else None
    return PairBatch(Keys(column(len(counts))), column(sum(counts)), order, starts)


def pairs_of(batch):
    arrays = [batch.key_per_pair(), *batch.value_arrays()]
    return list(map(repr, zip(*map(columns.values_of, arrays), strict=True)))


def test_any_choice_of_stored_batches_holds_their_pairs():
    rng = random.Random(1)
    for _ in range(150):
        stored, has_order = [], rng.random() < 0.3
        while len(stored) < 8:
            if ((batch := some_batch(rng)).order is not None) == has_order:
                cuts = sorted({0, len(batch), *rng.choices(range(len(batch)), k=4)})
                pairs = pairs_of(batch)
                expected = [pairs[cut] for cut in map(slice, cuts, cuts[1:])]
                stored += zip(encode(batch, np.array(cuts)), expected, strict=True)
        chosen = [each for each in stored if rng.random() < 0.7] or stored
        found = pairs_of(decode([data for data, _ in chosen]))
        assert found == [pair for _, pairs in chosen for pair in pairs]


def test_a_small_batch_is_little_larger_than_its_pairs():
    batch = PairBatch(Keys.of(["word"]), columns.column_of([1]))
    [data] = encode(batch, np.array([0, 1]))
    assert len(data) < 48


def test_a_damaged_batch_gives_sound_arrays_or_is_refused():
    keys, values = Keys.of(["ab", "c"]), columns.column_of([1, "text", (True, b"x")])
    [data] = encode(PairBatch(keys, values, None, np.array([0, 2, 3])), np.array([0, 3]))
    for place in range(len(data)):
        with pytest.raises((ValueError, UsageError)):
            decode([data[:place]])
        for bit in (1, 128):
            with suppress(ValueError, UsageError):
                batch = decode([data[:place] + bytes([data[place] ^ bit]) + data[place + 1 :]])
                for array in [*batch.keys.arrays(), *batch.value_arrays()]:
                    array.validate()
