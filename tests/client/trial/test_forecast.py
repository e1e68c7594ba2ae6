import numpy as np
import pyarrow as pa
import pytest

from howdah.trial.forecast import KeyCounts
from howdah.trial.runs import Map
from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.pair_batch import PairBatch

PAIRS, PLACES, SCALE = 1_280_000, 64, 40
DRAWS = {
    "all different": lambda dice: np.arange(PAIRS),
    "few": lambda dice: dice.integers(0, 20_000, PAIRS),
    "half repeated": lambda dice: dice.integers(0, PAIRS // 2, PAIRS),
    "as words are": lambda dice: dice.zipf(1.3, PAIRS),
    "sorted": lambda dice: np.arange(PAIRS) // 10,
}


@pytest.mark.parametrize("name", DRAWS)
def test_the_distinct_keys_of_the_input_are_estimated_from_a_sample(name):
    keys = DRAWS[name](np.random.default_rng(1))
    taken = keys.reshape(PLACES, -1)[:, : PAIRS // PLACES // SCALE]
    batches = [PairBatch(Keys.of(own.tolist()), pa.nulls(len(own))) for own in taken]
    estimate = KeyCounts([Map(list(enumerate(batches)))]).distinct_at(SCALE)
    assert 2 / 3 < estimate / len(np.unique(keys)) < 3 / 2
