import io
import sys

import fastavro
import pytest

from howdah_engine.formats import Avro
from howdah_engine.formats.errors import BadInput
from tests.engine.formats.helpers import batches_of, read, saved


def avro(schema, records, **options):
    fastavro.writer(file := io.BytesIO(), schema, records, **options)
    return file.getvalue()


def record(**fields):
    listed = [{"name": name, "type": kind} for name, kind in fields.items()]
    return {"type": "record", "name": "Row", "namespace": "a.b", "fields": listed}


def test_what_is_no_record_stays_as_it_is(tmp_path):
    saved(tmp_path, avro("string", ["a", "b"]), "day=1/in")
    assert read(tmp_path, Avro()) == ["a", "b"]
    assert batches_of(tmp_path, Avro())[0].arrow().to_pylist() == ["a", "b"]


def test_unions_and_recursive_records_get_the_types_of_their_values(tmp_path):
    rows = [{"either": 1, "next": {"either": 2, "next": None}}]
    path = saved(tmp_path, avro(record(either=["long", "string"], next=["null", "Row"]), rows))
    assert read(path, Avro()) == batches_of(path, Avro())[0].arrow().to_pylist() == rows


def test_an_ill_typed_default_is_no_damage(tmp_path):
    schema = record(text="string")
    schema["fields"][0]["default"] = "xx"
    data = avro(schema, [{"text": "a"}]).replace(b'"xx"', b"null")
    assert read(saved(tmp_path, data), Avro()) == [{"text": "a"}]


def test_snappys_checksum_is_verified(tmp_path):
    data = avro("string", ["right"], codec="snappy").replace(b"right", b"wrong")
    with pytest.raises(BadInput, match=r"in is truncated, damaged.*checksum"):
        read(saved(tmp_path, data), Avro())


def test_an_unknown_codec_is_named(tmp_path):
    data = avro("string", ["a"]).replace(b"\x08null", b"\x08lzop")
    with pytest.raises(BadInput, match="in is Avro in the codec 'lzop'"):
        read(saved(tmp_path, data), Avro())


def test_the_missing_library_is_named_with_its_extra(tmp_path, monkeypatch):
    path = saved(tmp_path, avro("string", ["a"]))
    monkeypatch.setitem(sys.modules, "fastavro", None)
    for name in ("file", "reader"):
        monkeypatch.delitem(sys.modules, f"howdah_engine.formats.avro.{name}", raising=False)
    with pytest.raises(BadInput, match=r"pip install 'howdah\[avro\]'"):
        read(path, Avro())
