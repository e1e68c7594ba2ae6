"""The kernels agree with Python, also on the shortcuts that only long columns take."""

import random

import numpy as np
import pyarrow as pa
import pytest

from howdah_engine.kernels.groups import best_rows
from howdah_engine.kernels.sort_rows import distinct, sort_rows

CHOICES = [
    [b"A", b"\xff", b"\0"],
    [b"US", b"SU", b"\xc3\xa9"],
    [b"", b"ab"],  # Their mean length is that of a short code.
    [False, True],
    [2**64 - 1, 2**64 - 3],
    [0, 7, 2**40],
]


def rows_and_fields(seed):
    dice = random.Random(seed)
    kinds = dice.choices(CHOICES, k=dice.randint(1, 3))
    columns = [dice.sample(kind * (1200 // len(kind)), 1200) for kind in kinds]
    fields = [
        pa.array([b"x", *own])[1:]
        if type(own[0]) is bytes
        else np.array(own, bool if type(own[0]) is bool else np.uint64)
        for own in columns
    ]
    return list(zip(*columns, strict=True)), fields


@pytest.mark.parametrize("seed", range(40))
def test_rows_are_sorted_and_told_apart(seed):
    rows, fields = rows_and_fields(seed)
    assert sort_rows(fields).rows.tolist() == sorted(range(len(rows)), key=rows.__getitem__)
    firsts, numbers = distinct(fields)
    assert len(firsts) == len(set(rows))
    assert firsts[numbers].tolist() == list(map(rows.index, rows))


@pytest.mark.parametrize("most", [1, 3])
@pytest.mark.parametrize("are_largest", [False, True])
@pytest.mark.parametrize("last_wins", [False, True])
def test_each_groups_best_rows_are_found(most, are_largest, last_wins):
    for seed in range(8):
        rows, fields = rows_and_fields(seed)
        groups, expected = np.arange(len(rows)) % 50, []
        for group in range(50):
            own = range(group, len(rows), 50)[:: -1 if last_wins else 1]
            expected += sorted(own, key=rows.__getitem__, reverse=are_largest)[:most]
        assert best_rows(fields, groups, most, are_largest, last_wins).tolist() == expected
