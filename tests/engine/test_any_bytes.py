"""Whatever howdah's own parsers are given, they return a result or raise a `HowdahError`."""

import gzip
import io
import random
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pytest

from howdah.hadoop_cli.streaming_options import parse_streaming_options
from howdah_common.errors import HowdahError
from howdah_engine.formats import Csv, FixedLength, JsonLines, KeyValue, Pairs, Parquet, Text
from howdah_engine.formats.csv import reader
from howdah_engine.plan.listing import list_inputs
from howdah_engine.protocol.map_output import MapOutputWriter, read_segment
from howdah_engine.streaming.key_fields import comparator_bytes, field_hashes
from howdah_engine.streaming.key_specs import parse_key_specs
from howdah_engine.streaming.scripts import split_command
from howdah_engine.streaming.selection import Selection
from tests.engine.formats.helpers import FS, batches_of, files_in, saved, write

ROUNDS = 150
BYTES = [
    *(bytes([byte]) for byte in b'\n\n\n\r\t,,;|""\' a1=.-{}[]:\\\0\x85\xff\xc3\x1c'),
    *(b"\r\n", b"\xef\xbb\xbf", "é😀\U0010ff80".encode(), b"\xed\xa0\x80", b"sep=;", b"a,b\n"),
    *(
        b'{"a":',
        b"1}\n",
        b'"x"}\n',
        b"null",
        b"NaN",
        b"1e999",
        b"9" * 30,
        b'"\\ud800"',
        b"\xff\xfe",
    ),
]


def mixtures(parts, most=24):
    rng = random.Random(1)
    for _ in range(ROUNDS):
        yield rng, parts[0][:0].join(rng.choices(parts, k=rng.randrange(most)))


def damaged(data):
    """Copies with a few bytes changed, put in or left out."""
    rng = random.Random(2)
    for _ in range(ROUNDS):
        start = rng.randrange(len(data))
        end = start + rng.choice([0, 1, 1, 1, 4, len(data)])
        yield data[:start] + rng.randbytes(rng.choice([0, 1, 1, 1, 4])) + data[end:]


def read_every_way(path, format, size, batch_bytes=1 << 20):
    """The records, or None if the file is refused."""
    records = []
    try:
        for batch in batches_of(path, format, size, batch_bytes):
            records += batch.records()
            assert len(batch) == len(batch.records()) and batch.place(len(batch) - 1)
            batch.pairs()
            with suppress(HowdahError):
                assert len(batch.arrow()) == len(batch) - len(batch.bad_records())
    except HowdahError:
        return None
    return records


FORMATS = {
    "Text": Text(),
    "strict Text": Text(errors="strict"),
    "Text that drops bytes": Text(errors="ignore"),
    "Text in UTF-16": Text("utf-16-le", "replace"),
    "Text in Shift JIS": Text("shift_jis"),
    "paragraphs": Text("cp1252", line_end="\n\n"),
    "KeyValue": KeyValue(",", errors="strict", line_end="|"),
    "JsonLines": JsonLines(),
    "Csv": Csv(),
    "Csv with types": Csv(header=False, types={0: float}),
    "Csv with columns": Csv(";", skip_lines=1, columns=["a", "b"], encoding="latin-1"),
    "FixedLength": FixedLength(3, key=1),
}


@pytest.mark.parametrize("format", FORMATS.values(), ids=FORMATS)
def test_any_bytes_give_the_same_records_at_any_split_size(tmp_path, monkeypatch, format):
    monkeypatch.setattr(reader, "_WORTH_ARROW_BYTES", 8)
    for rng, data in mixtures(BYTES):
        path = saved(tmp_path, data)
        cut = read_every_way(path, format, rng.randint(1, 20), rng.randint(1, 9))
        assert repr(cut) == repr(read_every_way(path, format, None)), data


@pytest.mark.parametrize("format", [Pairs(), Pairs("zstd"), Text(compression="xz"), Parquet()])
def test_a_damaged_part_is_read_or_refused(tmp_path, format):
    write(tmp_path / "out", format, [(f"key {n}", n) for n in range(20)], step=5)
    [(name, data)] = files_in(tmp_path / "out").items()
    whole = read_every_way(tmp_path / "out", format, 100)
    for copy in filter(None, damaged(data)):
        records = read_every_way(saved(tmp_path, copy, name), format, 100)
        # Parquet has no checksum over its footer, which names the columns.
        assert records in (None, whole) or isinstance(format, Parquet)


def test_a_damaged_archive_is_read_whole_or_refused(tmp_path):
    for copy in filter(None, damaged(gzip.compress(b"a\nb\n", mtime=0))):
        assert read_every_way(saved(tmp_path, copy, "in.gz"), Text(), None) in (None, ["a", "b"])


def test_damaged_map_output_is_read_whole_or_refused(tmp_path):
    file, parts = io.BytesIO(), [b"first", b"", b"third" * 9]
    writer = MapOutputWriter(file, len(parts))
    for partition, data in enumerate(parts):
        writer.write(partition, data)
    writer.finish()
    for copy in damaged(file.getvalue()):
        for partition, data in enumerate(parts):
            with suppress(HowdahError):
                segment = read_segment(saved(tmp_path, copy), partition)
                assert copy[segment.offset :][: segment.size_bytes] == data


def test_any_key_spec_sorts_and_hashes_any_keys_or_is_refused():
    keys = pa.array([key for _, key in mixtures(BYTES, 6)][:40], pa.binary())
    words = [" -k1", " -k2", " -k ", ",", ",3", ".", ".2", "0", "n", "r", "٣", "9" * 8, " -n", "x"]
    for rng, options in mixtures(words, 5):
        with suppress(HowdahError):
            specs, _ = parse_key_specs(options)
            separator = rng.choice([b"\t", b",", b",,", b"\n"])
            assert len(field_hashes(keys, specs, separator)) == len(keys)
            assert len(comparator_bytes(keys, specs, separator).unique()) == len(keys.unique())


def test_any_field_selection_selects_or_is_refused():
    for _, spec in mixtures(["0", "2", "99", "-", "-", ",", ":", "x"], 6):
        with suppress(HowdahError):
            assert b"".join(Selection.parse(spec, b",").select(b"a,,b")).strip(b"ab,") == b""


def test_splitting_any_command_loses_only_spaces_and_quotes():
    for _, command in mixtures(list("ab  ''\"\"\\\t\n$é")):
        words, marks = split_command(command), dict.fromkeys(b" '\"")
        assert all(words) and "".join(words).translate(marks) == command.translate(marks)


def test_any_streaming_options_are_read_or_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HADOOP_CONF_DIR", raising=False)
    options = "-D -Da=${a} -files -conf -fs -file -cmdenv -jobconf -numReduceTasks -cacheFile -io"
    values = ["", "a", "a=b", "=", "a#", "{a,", "٣", "-", "a=${b", "mapred.reduce.tasks=x"]
    rng = random.Random(3)
    for _ in range(ROUNDS):
        words = [rng.choice(options.split()), *rng.choices(values, k=rng.choice([0, 1, 1, 1, 2]))]
        paths = ["-input", "in", "-output", "out"]
        for arguments in (words + paths, paths + words):
            with suppress(HowdahError):
                assert parse_streaming_options(arguments).output == "out"


def test_any_glob_lists_files_or_is_refused(tmp_path):
    files = {saved(tmp_path, "", name) for name in ("a", "b/a", "b/[a]", "_c/a")}
    for _, pattern in mixtures([*"ab_/**?[]{},^!-\\\0\udcff", "[b-a]", "a" * 300], 7):
        with suppress(HowdahError):
            assert {
                Path(file.path) for file in list_inputs(FS, [f"{tmp_path}/{pattern}"])[0].files
            } <= files
