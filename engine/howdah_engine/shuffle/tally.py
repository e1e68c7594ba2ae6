"""Counts short strings by sorting them as integers, in half the time that hashing them takes."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from howdah_engine.columnar import columns
from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.kernels.arrays import binary_array, data_of, offsets_of, starts_from, to_arrow
from howdah_engine.kernels.sort_bytes import LEADING_MASKS, words_at
from howdah_engine.kernels.sort_ints import changes
from howdah_engine.protocol.counters import Counter
from howdah_engine.runtime.budget import Budget
from howdah_engine.runtime.counters import AttemptCounters

_WORD_BYTES = 8
# By a key's length, the bytes of a word that are its own. A longer key leaves 0, as "" does.
_OWN_BYTES = np.append(LEADING_MASKS, np.uint64(0))


class Tally:
    """A step before a map's buffer, for a `sum`. Both methods give the batches that go on to it.

    It keeps the keys of up to 8 bytes for as long as every value is 1 and most keys are such.
    """

    def __init__(self, budget: Budget, counters: AttemptCounters) -> None:
        self._budget, self._counters = budget, counters
        self._waiting: list[PairBatch] = []
        self._waiting_cost = 0
        self._words = np.empty(budget.buffer_cost // 4 // _WORD_BYTES, np.uint64)
        self._count = 0
        self._kind: pa.DataType | None = None
        self._is_open = True

    def add(self, batch: PairBatch) -> Iterator[PairBatch]:
        if not self._is_open:
            yield batch
            return
        self._waiting.append(batch)
        self._waiting_cost += batch.cost()
        if self._waiting_cost >= self._budget.batch_cost:
            batch = PairBatch.concat(self._waiting)
            self._waiting, self._waiting_cost = [], 0
            yield from self._sifted(batch)

    def close(self) -> Iterator[PairBatch]:
        yield from self._counts()
        self._is_open, self._words = False, np.empty(0, np.uint64)
        yield from self._waiting
        self._waiting = []

    def _sifted(self, batch: PairBatch) -> Iterator[PairBatch]:
        if (keys := self._countable(batch)) is not None:
            offsets = offsets_of(keys)
            words = words_at(data_of(keys), offsets[:-1].copy())
            words &= _OWN_BYTES.take(offsets[1:] - offsets[:-1], mode="clip")
            left = np.flatnonzero(words == 0)
        if keys is None or 2 * len(left) > len(keys):
            self._waiting = [batch]
            yield from self.close()
            return
        if self._count + len(words) > len(self._words):
            yield from self._counts()
        self._words[self._count : self._count + len(words)] = words
        self._count += len(words)
        self._counters.add(Counter.COMBINE_INPUT_RECORDS, len(words) - len(left))
        if len(left):
            yield PairBatch(batch.keys.take(left), columns.repeated(1, len(left)))

    def _countable(self, batch: PairBatch) -> pa.Array | None:
        keys, values = batch.keys.text(), batch.values
        self._kind = self._kind or batch.keys.column.type
        is_countable = (
            keys is not None
            and batch.keys.column.type == self._kind
            and len(keys) <= len(self._words)
            and values.type == pa.int64()
            and (values.to_numpy() == 1).all()
            and data_of(keys).min(initial=1)  # Zeros pad a word, so a key may hold none.
        )
        return keys if is_countable else None

    def _counts(self) -> Iterator[PairBatch]:
        words, self._count = self._words[: self._count], 0
        words.sort()
        words = words[words.searchsorted(np.uint64(1)) :]
        starts = np.flatnonzero(np.append(changes(words), True))
        self._counters.add(Counter.COMBINE_OUTPUT_RECORDS, len(starts) - 1)
        step = self._budget.batch_cost // 64
        for first in range(0, len(starts) - 1, step):
            own = starts[first : first + step + 1]
            data = words.take(own[:-1]).astype(">u8").view(np.uint8)
            lengths = np.bitwise_count((data != 0).view(np.uint64))
            keys = binary_array(data[data != 0], starts_from(lengths)).view(self._kind)
            yield PairBatch(Keys(keys), to_arrow(np.diff(own)))
