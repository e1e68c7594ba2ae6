"""Splits stay put as an input changes, or no kept work would be reused."""

import random
from itertools import accumulate

import pytest

from howdah_engine.formats import Text
from howdah_engine.plan.splits import OPEN_COST_BYTES, read_split
from tests.engine.formats.helpers import splits_of

MIB = 1 << 20
SIZE = 4 * MIB


def write(folder, name, size_bytes):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(b"text\n" * 100)
        file.truncate(size_bytes)


def plan(folder, size=SIZE):
    """Each split as its pieces' names and ranges."""
    start = len(f"{folder}/")
    return [
        tuple((piece.path[start:], piece.start, piece.end) for _, piece in read_split(split))
        for split in splits_of(folder, Text(), size)
    ]


def cost(split):
    return sum(end - start + OPEN_COST_BYTES * (not start) for _, start, end in split)


@pytest.mark.parametrize("seed", range(12))
def test_a_change_to_one_file_moves_only_the_splits_beside_it(tmp_path, seed):
    rng = random.Random(seed)
    folders, typical = rng.choice([1, 5, 100]), rng.choice([SIZE // 50, SIZE // 8, SIZE])

    def add(name=None):
        name = name or f"day={rng.randrange(folders):03}/part-{rng.randrange(300):05}"
        write(tmp_path, name, int(rng.expovariate(1 / typical)))
        return name

    names = {add() for _ in range(200)}
    before, moved = plan(tmp_path), 0
    for _ in range(20):
        name = rng.choice([None, rng.choice(sorted(names))])
        if name and rng.random() < 0.5:
            (tmp_path / name).unlink()
            names.remove(name)
        else:
            names.add(name := add(name))
        after = plan(tmp_path)
        pieces = [piece for split in after for piece in split]
        assert pieces == sorted(pieces) and {piece[0] for piece in pieces} == names
        assert all(cost(split) <= 1.1 * SIZE for split in after if split[1:])
        # Each new split comes within one split's size of the file.
        place = cost([piece for piece in pieces if piece[0] < name])
        place_end = cost([piece for piece in pieces if piece[0] <= name])
        for split, end in zip(after, accumulate(map(cost, after)), strict=True):
            if split not in before:
                assert place - 1.1 * SIZE <= end and end - cost(split) <= place_end + 1.1 * SIZE
                moved += all(piece[0] != name for piece in split)
        before = after
    assert moved <= 20
    assert len(after) <= 3 * sum(map(cost, after)) / SIZE + 1


def test_splits_do_not_depend_on_where_the_input_lies(tmp_path):
    for number in range(100):
        write(tmp_path / "here", f"part-{number:05}", MIB // 3)
    here = plan(tmp_path / "here")
    (tmp_path / "here").rename(tmp_path / "there")
    assert plan(tmp_path / "there") == here


def test_by_default_a_new_day_leaves_the_others_alone_but_at_a_few_steps(tmp_path):
    before, steps = [], []
    for day in range(1, 41):
        for part in range(10):
            write(tmp_path, f"day={day:02}/part-{part}", 8 * MIB - OPEN_COST_BYTES)
        after = plan(tmp_path, None)
        if after[: len(before)] != before:
            steps.append(day)
        before = after
    assert steps == [2, 4]


@pytest.mark.parametrize("size_mib", [40, 70, 130, 200, 290, 400])
def test_one_file_is_shared_evenly_among_slots(tmp_path, size_mib):
    write(tmp_path, "file", size_mib * MIB)
    assert len(plan(tmp_path, None)) in (4, 8)
