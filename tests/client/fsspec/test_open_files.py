"""An open file offers what fsspec's own do, and so works under fsspec's caches."""

import pickle
import random

import fsspec
import pytest

from tests.client.stores import fill

DATA = random.Random(1).randbytes(30_000) + b"END" + b"rest"


@pytest.fixture
def fs(store):
    fill(store, {"/a": DATA})
    return fsspec.filesystem("howdah")


@pytest.mark.parametrize("cache_type", [None, "none", "readahead", "bytes", "blockcache", "all"])
def test_a_file_describes_itself_and_reads_up_to_a_mark(fs, cache_type):
    with fs.open("/a", block_size=1000, cache_type=cache_type) as file:
        assert (file.blocksize, file.size, file.full_name) == (1000, len(DATA), "howdah:///a")
        assert file.details == file.info() == fs.info("/a")
        assert file.readuntil(b"END") == DATA[:-4] and file.loc == len(DATA) - 4
        with pickle.loads(pickle.dumps(file)) as copy:
            assert copy.read() == b"rest"
        assert (file.readuntil(b"END"), file.readuntil()) == (b"rest", b"")


@pytest.mark.parametrize("cache", ["blockcache", "filecache", "simplecache"])
def test_a_cache_in_a_url_reads_and_writes(fs, tmp_path, cache):
    options = {cache: {"cache_storage": str(tmp_path / "cache")}}
    for _ in range(2):
        with fsspec.open(f"{cache}::howdah:///a", **options) as file:
            file.seek(30_000)
            assert file.read(3) == b"END"
    assert any(DATA in path.read_bytes() for path in (tmp_path / "cache").iterdir())
    with fsspec.open(f"{cache}::howdah:///b", "wb", **options) as file:
        file.write(b"new")
    assert fs.cat_file("/b") == b"new"
