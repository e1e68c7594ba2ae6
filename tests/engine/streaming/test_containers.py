"""`-inputformat` and `-outputformat` for SequenceFiles, Avro, ORC and Delta."""

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from howdah_engine.formats import Avro, Orc, SequenceFile
from tests.engine.formats import helpers

MAPRED = "org.apache.hadoop.mapred."
SNAPPY = {"mapred.output.compress": "true", "mapred.output.compression.codec": "SnappyCodec"}


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("SequenceFileAsTextInputFormat", b"1.0E10\t61 62\n"),
        ("SequenceFileInputFormat", b"1.0E10\tab\n"),
    ],
)
def test_a_command_gets_a_sequence_files_pairs(stream, tmp_path, name, lines):
    helpers.write(tmp_path / "in", SequenceFile(), [(1e10, b"ab")])
    assert stream("-inputformat", MAPRED + name, "-mapper", "cat", "-reducer", "cat").data == lines


@pytest.mark.parametrize(
    "name",
    [
        "org.apache.avro.mapred.AvroAsTextInputFormat",
        "org.apache.orc.mapred.OrcInputFormat",
        "DeltaInputFormat",
    ],
)
def test_a_command_gets_each_row_as_json(stream, tmp_path, name):
    row = {"text": "a\tb\n", "day": 1}
    if "Delta" in name:
        write_deltalake(tmp_path / "in", pa.Table.from_pylist([row]), partition_by="day")
    else:
        format = Avro if "Avro" in name else Orc
        helpers.write(tmp_path / "in", format(partition_by="day"), [(None, row)])
    ran = stream("-inputformat", name, "-mapper", "cat")
    assert ran.data == b'{"text": "a\\tb\\n", "day": 1}\t\n'


@pytest.mark.parametrize(
    ("name", "format", "records"),
    [
        (MAPRED + "SequenceFileOutputFormat", SequenceFile(), [("a", "1"), ("é", "")]),
        ("org.apache.avro.mapred.AvroTextOutputFormat", Avro(), [b"a\t1", "é\t".encode()]),
        ("OrcOutputFormat", Orc(), [{"key": "a", "value": "1"}, {"key": "é", "value": ""}]),
    ],
)
def test_a_commands_lines_are_written_as_records(stream, write, name, format, records):
    write({"in": "é\na\t1\n"})
    ran = stream("-outputformat", name, "-mapper", "cat", "-numReduceTasks", 1, conf=SNAPPY)
    assert helpers.read(ran.output, format) == records


def test_a_codec_that_the_format_lacks_is_refused(stream, write):
    write({"in": "a\n"})
    conf = SNAPPY | {"mapred.output.compression.codec": "BZip2Codec"}
    assert "has no BZip2Codec" in stream("-outputformat", "OrcOutputFormat", conf=conf, code=1).log
