"""Tasks whose columns differ give one table in the block store too."""

import io

import pyarrow.parquet as pq

from howdah import Parquet


def test_parts_are_rewritten_with_one_schema_and_count_once(rig):
    output = rig.path()
    handle = rig.submit("abc", lambda name: (None, {name: 1}), output, output_format=Parquet())
    counters = handle.wait().counters
    parts = [data for _, data in sorted(rig.files(output).items()) if data]
    assert [pq.read_table(io.BytesIO(data)).to_pylist() for data in parts] == [
        [dict.fromkeys("abc") | {name: 1}] for name in "abc"
    ]
    assert (counters["MAP_OUTPUT_RECORDS"], counters["BYTES_WRITTEN"]) == (3, sum(map(len, parts)))
    rig.await_tidy()
