"""With bundles, reducers get what the maps' own files would have given them."""

import random

import pytest

from howdah_engine.protocol.map_output import SMALL_SEGMENT_BYTES, MapOutputWriter
from howdah_tasktracker.local.folders import JobFolder
from howdah_tasktracker.shuffle.bundles import (
    ASKS_BEFORE_BUNDLING,
    MAPS_PER_BUNDLE,
    MAX_OUTPUT_BYTES,
    bundled,
)
from howdah_tasktracker.shuffle.copier import gather_own

REDUCERS = ASKS_BEFORE_BUNDLING + 2


class Node:
    def __init__(self, folder, maps):
        rng = random.Random(1)
        self.job, self.outputs = JobFolder(folder), {}
        for index in range(maps):
            self.finish_map(index, [rng.randbytes(rng.choice([0, 1, 30])) for _ in range(REDUCERS)])

    def finish_map(self, index, parts):
        self.outputs[f"m{index}"] = parts
        with self.job.map_output(f"m{index}").open("wb") as file:
            writer = MapOutputWriter(file, REDUCERS)
            writer.write_whole(range(REDUCERS), parts)
            writer.finish()

    def gather_all(self):
        """Check the bytes that each reducer gets, and return the maps that each finds damaged."""
        damaged = []
        for partition in range(REDUCERS):
            copied = gather_own(self.job, list(self.outputs), partition, self.job.path / "fetched")
            assert {*copied.segments, *copied.damaged} == set(self.outputs)
            for name, (path, offset, size_bytes, _) in copied.segments.items():
                assert path.read_bytes()[offset:][:size_bytes] == self.outputs[name][partition]
            damaged.append(copied.damaged)
        return damaged


def test_only_small_parts_of_small_outputs_are_bundled(tmp_path):
    node = Node(tmp_path, MAPS_PER_BUNDLE + 5)
    node.finish_map(1, [b"a" * (SMALL_SEGMENT_BYTES + 1), *[b"b"] * (REDUCERS - 1)])
    node.finish_map(2, [b"c", *[b"d" * MAX_OUTPUT_BYTES] * (REDUCERS - 1)])
    assert not any(node.gather_all())
    expected = [parts[0] for parts in node.outputs.values()]
    expected[1:3] = None, None
    assert list(bundled(node.job, list(node.outputs), 0)) == expected


@pytest.mark.parametrize("is_gone", [False, True])
def test_damage_to_a_maps_output_is_not_hidden_by_bundling(tmp_path, is_gone):
    node = Node(tmp_path, 5)
    node.finish_map(3, [b"first"] * REDUCERS)
    path = node.job.map_output("m3")
    path.write_bytes(path.read_bytes().replace(b"first", b"worst"))
    if is_gone:
        path.unlink()
    assert node.gather_all() == [["m3"]] * REDUCERS


def test_a_damaged_bundle_is_passed_over(tmp_path):
    node, rng = Node(tmp_path, 3), random.Random(2)
    node.gather_all()
    [path] = tmp_path.glob("*.bundle")
    sound = path.read_bytes()
    for place in rng.sample(range(len(sound)), 100):
        altered = sound[:place] + bytes([sound[place] ^ 1 << rng.randrange(8)]) + sound[place + 1 :]
        for data in altered, sound[:place]:
            path.write_bytes(data)
            assert not any(node.gather_all())
