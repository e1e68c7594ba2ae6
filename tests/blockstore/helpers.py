"""Small steps that the tests of a running block store share."""

import random

from tests.waiting import wait_until


def noise(size_bytes, seed=0):
    return random.Random(seed).randbytes(size_bytes)


def put(store, path, data, **options):
    with store.create(path, **options) as file:
        file.write(data)
    return blocks_of(store, path)


def blocks_of(store, path):
    return store.locate([path])[0].blocks


def holders(block):
    return sorted(node.name for node in block.nodes)


def wait_until_whole(store, path, replicas):
    def is_whole():
        return all(b.replicas == replicas and not b.damaged for b in blocks_of(store, path))

    wait_until(is_whole)


def flip_byte(path, offset=0):
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1]))
