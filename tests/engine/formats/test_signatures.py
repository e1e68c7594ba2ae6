import gzip
import io
import lzma
import zlib

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import feather, orc

from howdah_engine.formats import Csv, JsonLines, KeyValue, Text, WholeFile
from howdah_engine.formats.errors import BadInput
from tests.engine.formats.helpers import read, saved

TEXT = b"the quick brown fox\n" * 50
TABLE = pa.table({"line": TEXT.decode().splitlines()})


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def arrow_stream(file):
    with pa.ipc.new_stream(file, TABLE.schema) as writer:
        writer.write_table(TABLE)


def compressed(codec):
    return pa.compress(TEXT, codec, asbytes=True)


def hadoop_block(codec):
    return len(TEXT).to_bytes(4) + len(compressed(codec)).to_bytes(4) + compressed(codec)


FOREIGN = [
    ("in.snappy", compressed("snappy"), "not snappy data"),
    ("in.SNAPPY", b"\xff\x06\0\0sNaPpY" + compressed("snappy"), "framing that howdah does not"),
    ("in.lz4", b"\x02\x21\x4c\x18" + compressed("lz4_raw"), "framing that howdah does not"),
    ("in", hadoop_block("snappy"), "Snappy"),
    ("in", hadoop_block("lz4_raw"), "lz4"),
    ("in", b"\xff\x06\0\0sNaPpY" + compressed("snappy"), "Snappy"),
    ("in", b"\x82SNAPPY\0" + compressed("snappy"), "Snappy"),
    ("in", b"\x89LZO\0\r\n\x1a\n" + TEXT, "LZO"),
    ("in.lzo_deflate", TEXT, "LZO"),
    ("in.br", compressed("brotli"), "Brotli"),
    ("in", lzma.compress(TEXT, lzma.FORMAT_ALONE), "LZMA"),
    ("in", zlib.compress(TEXT), "deflate"),
    ("in", written(lambda file: orc.write_table(TABLE, file)), "ORC"),
    ("in", written(lambda file: orc.write_table(TABLE, file, compression="zlib")), "ORC"),
    ("in.gz", gzip.compress(written(lambda file: orc.write_table(TABLE, file))), "ORC"),
    ("in", b"SEQ\x06\x19org.apache.hadoop.io.Text" + TEXT, "SequenceFile"),
    ("in", b'Obj\x01\x04\x14avro.codec\x08null\x16avro.schema\x10"string"\0' + TEXT, "Avro"),
    ("in", written(lambda file: feather.write_feather(TABLE, file)), "Arrow"),
    ("in", written(arrow_stream), "Arrow"),
    ("in", written(lambda file: np.save(file, np.arange(9))), "NumPy"),
]


@pytest.mark.parametrize(("name", "data", "kind"), FOREIGN, ids=[kind for *_, kind in FOREIGN])
def test_what_is_no_text_is_refused_by_its_name(tmp_path, name, data, kind):
    path = saved(tmp_path, data, name)
    for format in (Text(), KeyValue(), JsonLines(), Csv(), Text("latin-1"), Text("shift_jis")):
        for size in (None, 20):
            with pytest.raises(BadInput, match=f"{name} .*is .*{kind}"):
                read(path, format, size)
    assert read(path, WholeFile()) == [(str(path), data)]


@pytest.mark.parametrize(
    "line",
    [
        *("ORC", "ORCA,1", "ORC\t1", "ORCL\x0112\x02x", "SEQ", "SEQ\x011", "SEQ\tACGT", "PAR1"),
        *(
            "Obj\x01x",
            "ARROW1",
            "RCF\x01x",
            "LZIP\x01x",
            "LZ4Block",
            "FEA1",
            "BZh9",
            "x\u0680",
            "]",
        ),
    ],
)
def test_text_may_start_with_any_formats_name(tmp_path, line):
    assert read(saved(tmp_path, f"{line}\nmore\n"), Text()) == [line, "more"]


def test_a_name_alone_refuses_neither_text_nor_an_empty_file(tmp_path):
    saved(tmp_path, "São Paulo\n", "hosts.com.br")
    saved(tmp_path, "", "part-00000.snappy")
    assert read(tmp_path, Text()) == ["São Paulo"]


@pytest.mark.parametrize(
    ("extension", "codec"),
    [("gzip", "gzip"), ("GZ", "gzip"), ("bgz", "gzip"), ("zstd", "zstd"), ("ZSTD", "zstd")],
)
def test_other_spellings_of_an_extension_are_decompressed(tmp_path, extension, codec):
    path = saved(tmp_path, compressed(codec), f"in.{extension}")
    assert read(path, Text(), 20) == TEXT.decode().splitlines()
