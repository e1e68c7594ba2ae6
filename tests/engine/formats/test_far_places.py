"""A map that skips a record far into a file names it without reading all that is before it."""

import json
from pathlib import Path

import pytest

import howdah
from howdah import Csv, Job, JsonLines, Text
from howdah_engine.formats.lines import line_reader
from tests.engine.formats.helpers import SPLIT_SIZE, saved


def run(tmp_path, text, format, field, skips):
    def mapper(record):
        yield int(record[field] if field else record), 1

    conf = {SPLIT_SIZE: 20_000}
    job = Job(mapper, sum, input_format=format, skip_bad_records=skips, conf=conf)
    with howdah.connect(local=True) as cluster:
        cluster.run(job, str(saved(tmp_path, text)), str(tmp_path / "out"))
    parts = sorted(Path(tmp_path, "out", "_skipped").iterdir())
    lines = [line for part in parts for line in part.read_text().splitlines()]
    return [json.loads(line)["place"].partition(", ")[2] for line in lines]


@pytest.mark.parametrize(
    ("format", "field", "top", "line"),
    [
        (Text(), "", "0\r", "{}\r\n"),
        (Text(line_end="<>"), "", "0<>", "{}\n<>"),
        (Csv(), "n", "n,note\n", "{},\u00e9\n"),
        (JsonLines(), "n", "\n", '{{"n": "{}"}}\n'),
    ],
)
def test_only_near_lines_are_numbered(tmp_path, monkeypatch, format, field, top, line):
    monkeypatch.setattr(line_reader, "MAX_COUNTED_BYTES", 30_000)
    lines = [line.format("bad" if n in (2, 29_000, 29_002) else 1) for n in range(30_000)]
    far = [len((top + "".join(lines[:n])).encode()) for n in (29_000, 29_002)]
    places = run(tmp_path, top + "".join(lines), format, field, skips=3)
    assert places == ["line 4", *(f"the line at offset {offset}" for offset in far)]


def test_a_job_that_skips_nothing_numbers_the_line_that_fails_it(tmp_path, monkeypatch):
    monkeypatch.setattr(line_reader, "MAX_COUNTED_BYTES", 0)
    with pytest.raises(howdah.JobFailed, match="line 30001"):
        run(tmp_path, "1\n" * 30_000 + "bad\n", Text(), "", skips=0)
