"""What a kind of job supplies to the engine, which does the sorting and merging between."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.formats.base import Batch
from howdah_engine.kernels.arrays import Numbers
from howdah_engine.protocol.messages import Combining
from howdah_engine.shuffle.folds import Folder
from howdah_engine.shuffle.partitions import by_hash

Emit = Callable[[PairBatch], None]


class SortedInput(Iterator[PairBatch]):
    """The sorted batches for a combiner or a reducer. `note` sees each once, when first read."""

    def __init__(
        self, read: Callable[[], Iterator[PairBatch]], note: Callable[[PairBatch], None]
    ) -> None:
        self._read, self._note = read, note
        self._batches, self._noted = enumerate(read()), 0

    def __next__(self) -> PairBatch:
        number, batch = next(self._batches)
        if number == self._noted:
            self._noted += 1
            self._note(batch)
        return batch

    def rewind(self, number: int) -> None:
        """Go back to the batch of this number. That takes as long as it took to get there."""
        self._batches = enumerate(())  # This frees the old merge's memory for the new.
        self._batches = enumerate(self._read())
        for _ in range(number):
            next(self)


class Stages(ABC):
    """Made once per attempt. The engine calls it from one thread at a time."""

    folder: Folder | None = None  # It combines the map's output.
    has_combiner = False  # Whether to call `combine`.

    def __init__(self, reducers: int) -> None:
        self.reducers = reducers

    @abstractmethod
    def map(self, input_index: int, batches: Iterator[Batch], emit: Emit | None) -> None:
        """Emit a split's pairs, without `starts`. With no `emit`, write the job's output."""

    def infer_combining(self, input_bytes: int) -> Combining | None:
        """The plan asks this of a job that has reducers."""
        return None

    def partition(self, keys: Keys) -> Numbers:
        """The partition of each of some distinct, ascending keys."""
        return by_hash(keys, self.reducers)

    def combine(self, batches: SortedInput, emit: Emit) -> None:
        """Combine one partition of one spill. What it emits stays there, and is sorted again."""
        raise NotImplementedError

    def records_per_key(self, batch: PairBatch) -> Numbers:
        """A new array of how many records each key has, for a job whose values hold several."""
        return batch.counts()

    @abstractmethod
    def reduce(self, batches: SortedInput) -> None:
        """Reduce a whole partition, which may be empty, into the job's output."""
