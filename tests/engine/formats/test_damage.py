"""Whatever happens to a binary file, reading it gives records or an error with its name."""

import random
import tracemalloc

import pytest

from howdah_engine.formats import Avro, Orc, SequenceFile, Text
from howdah_engine.formats.avro import layout
from howdah_engine.formats.errors import BadInput
from howdah_engine.formats.sequence import file
from tests.engine.formats.helpers import files_in, read, saved, write

PAIRS = [(f"é{n}" * n, {"n": n * 999, "text": "x" * n}) for n in range(40)]
FORMATS = [
    *(SequenceFile(compression=name) for name in (None, "deflate", "snappy", "lz4", "zstd")),
    *(Avro(compression=name) for name in ("snappy", "deflate")),
    *(Text(compression=name) for name in ("snappy", "hadoop-lz4")),
    Orc(),
]
each_format = pytest.mark.parametrize(
    "format", FORMATS, ids=lambda format: f"{type(format).__name__}-{format.compression}"
)


@pytest.fixture
def sound(tmp_path, monkeypatch, format):
    monkeypatch.setattr(file, "_BLOCK_BYTES", 1500)
    monkeypatch.setattr(layout, "_BLOCK_BYTES", 1000)
    write(tmp_path / "out", format, PAIRS)
    [data] = files_in(tmp_path / "out").values()
    return data


def mutated(data, chance):
    at = chance.randrange(chance.choice([150, len(data)]))
    new = chance.choice(
        [chance.randbytes(1), b"\x7f\xff\xff\xff", b"\x3f\xff\xff\xff", b"\xfe" * 9, b""]
    )
    return data[:at] + new + data[at + chance.choice([len(new), 0, 3]) :]


@each_format
def test_fuzzed_files_fail_only_by_name_and_in_little_memory(tmp_path, format, sound):
    chance, failures = random.Random(1), 0
    tracemalloc.start()
    try:
        for _ in range(120):
            path = saved(tmp_path, mutated(sound, chance), "fuzzed")
            try:
                read(path, format, chance.choice([None, 700]))
            except BadInput as error:
                assert str(path) in str(error)
                failures += 1
        assert tracemalloc.get_traced_memory()[1] < 64 << 20
    finally:
        tracemalloc.stop()
    assert failures > 50


@each_format
def test_a_cut_file_fails_unless_it_is_cut_between_records(tmp_path, format, sound):
    whole, failures = read(saved(tmp_path, sound, "cut"), format), 0
    for length in (lengths := range(1, len(sound), len(sound) // 60)):
        try:
            records = read(saved(tmp_path, sound[:length], "cut"), format, 700)
            assert records == whole[: len(records)]
        except BadInput as error:
            assert f"{tmp_path}/cut is truncated" in str(error)
            failures += 1
    assert failures > 0.9 * len(lengths)


@pytest.mark.parametrize("format", FORMATS[:7])
def test_every_cut_among_maps_gives_each_record_once(tmp_path, format, sound):
    path = saved(tmp_path, sound)
    whole = read(path, format)
    assert len(whole) == len(PAIRS)
    for size in (1, 17, 999):
        assert read(path, format, size, batch_bytes=size) == whole
    # A marker that a map cannot find must not lose the records after it.
    marker = sound[-16:] if isinstance(format, Avro) else sound[sound.index(b"\xff" * 4) + 4 :][:16]
    at = sound.index(marker, len(sound) // 2)
    with pytest.raises(BadInput, match="sync marker"):
        read(saved(tmp_path, sound[:at] + b"?" * 16 + sound[at + 16 :]), format, 99)
