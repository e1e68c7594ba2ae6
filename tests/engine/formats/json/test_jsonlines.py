import json
from datetime import date
from decimal import Decimal

import numpy as np
import pytest

from howdah_engine.formats import BadRecord, JsonLines
from howdah_engine.formats.arrow.escape import restore
from howdah_engine.formats.base import ReadStats
from howdah_engine.formats.errors import BadInput, UnwritableRecord
from howdah_engine.formats.lines import line_reader
from howdah_engine.plan.splits import read_split
from tests.engine.formats.helpers import FS, batches_of, places_of, read, saved, splits_of, write


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ('{"a": 1, }', "trailing comma at column 8"),
        ('{"a": [1,]}', "trailing comma at column 9"),
        ('{"a": 1}, ', "trailing comma at column 9"),
        ('{"a": 1} {"a": 2}', "second value starts at column 10"),
        ('{"a": 1,', "one whole value on each line"),
    ],
)
def test_what_laxer_parsers_take_is_named(tmp_path, line, told):
    [batch] = batches_of(saved(tmp_path, line), JsonLines())
    assert told in batch.bad_records()[0].message


def test_values_are_those_of_pythons_json(tmp_path):
    texts = ["1", "1.0", "true", '"1"', "null", "-0.0", "1e400", "NaN", str(2**70), '"\\ud800"']
    texts += ['{"a": 1, "a": [2]}', "[" * 300 + "]" * 300, '"a\u2028b"', "0.1000000000000000055"]
    path = saved(tmp_path, "\r\n \n".join(texts))
    assert repr(read(path, JsonLines(), 50)) == repr(list(map(json.loads, texts)))
    assert places_of(path, JsonLines(), 7)[2] == f"{path}, line 5"


@pytest.mark.parametrize("line", ['{"a": ', "1,2", "[" * 100_000, "9" * 5000], ids=len)
def test_a_line_that_is_not_json_is_one_bad_record(tmp_path, line):
    [batch] = batches_of(saved(tmp_path, f'{{"a": 1}}\n\n{line}\n{{"b": 2}}\n'), JsonLines())
    [(index, bad)] = batch.bad_records().items()
    assert (index, bad.raw, batch.place(index)) == (1, line, f"{tmp_path}/in, line 3")
    assert batch.arrow().to_pylist() == [{"a": 1, "b": None}, {"a": None, "b": 2}]


def test_a_batch_escapes_stray_bytes_and_names_a_column_of_mixed_types(tmp_path):
    stats = ReadStats()
    [batch] = batches_of(saved(tmp_path, b'{"a": "\xff"}'), JsonLines(), stats=stats)
    assert list(map(restore, batch.arrow()["a"].to_pylist())) == ["\udcff"] and stats.escaped
    [batch] = batches_of(saved(tmp_path, '{"a": 1}\n{"a": "x"}'), JsonLines())
    with pytest.raises(BadInput, match="In 'a': it mixes int64 with string"):
        batch.arrow()


USUAL_LINE = '{"n": 1, "s": "a", "l": [{"x": 0.5}]}\n'
ODD_LINES = [
    '{"n": 2, "s": "2024-01-02", "l": []}',
    '{"n": 2.5, "s": "\\udcff"}',
    '{"n": "2"}',
    '{"s": 2, "new": true}',
    '{"n": 1, "n": 2}',
    '{"n": 1}{"n": 2}',
    '{"l": [\n{"x": 1}]}',
    '{"n": 01}',
    '{"s": "a\tb"}',
    "null",
]


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize(
    "line",
    [
        *map(str.encode, ODD_LINES),
        b"",
        b'{"s": "\xff"}',
        '{"s": "é\U0010ffff"}'.encode(),
        b'{"l": [{"x": 9007199254740993}]}',
        b'{"n": 9223372036854775808}',
    ],
)
def test_a_first_batch_is_the_same_whichever_parser_makes_it(tmp_path, line, end):
    path = saved(tmp_path, (USUAL_LINE.encode() * 300 + line + b"\n").replace(b"\n", end))

    def outcome(is_told):
        stats = ReadStats()
        [batch] = batches_of(path, JsonLines(), stats=stats)
        if is_told:
            batch.expect_arrow()
        try:
            return len(batch), batch.bad_records(), batch.arrow(), stats
        except BadInput as error:
            return str(error)

    assert outcome(is_told=True) == outcome(is_told=False)


@pytest.mark.parametrize("line", ODD_LINES)
def test_a_later_batch_holds_what_a_record_mapper_sees(tmp_path, monkeypatch, line):
    first = USUAL_LINE
    monkeypatch.setattr(line_reader, "_PROBE_BYTES", len(first))
    format, path = JsonLines(), saved(tmp_path, f"{first}{line}\n")
    [(_, piece)] = read_split(splits_of(path, format)[0])
    batches = format.batches(FS, piece, len(first), ReadStats())
    next(batches).arrow()
    [batch] = batches
    good = [record for record in batch.records() if not isinstance(record, BadRecord)]
    assert len(batch) == len(good) + len(batch.bad_records())
    filled = lambda row: row and {name: each for name, each in row.items() if each is not None}  # noqa: E731
    expected = repr(good).replace("\\udcff", "\\U0010ffff")
    assert repr(list(map(filled, batch.arrow().to_pylist()))) == expected


@pytest.mark.parametrize("step", [1, 2, 100])
def test_pairs_are_written_as_objects(tmp_path, step):
    texts = ["a\tb", "c\nd", "c\\nd", "}, {", "na\udcefve"]
    written = [((text, 1), {"key": text, "value": 1}) for text in texts] + [
        ((None, [{}, {}]), {"value": [{}, {}]}),
        (("k", {"n": np.int8(1)}), {"key": "k", "n": 1}),
        ((None, {"d": date(2024, 1, 2)}), {"d": "2024-01-02"}),
        (({"p": Decimal("1.10")}, None), {"p": "1.10"}),
    ]
    write(tmp_path, JsonLines(), [pair for pair, _ in written], step)
    text = (tmp_path / "part-00000.jsonl").read_text()
    expected = [row for _, row in written]
    assert list(map(json.loads, text.splitlines())) == read(tmp_path, JsonLines()) == expected


@pytest.mark.parametrize(
    ("value", "words"),
    [({1}, r"sorted\(\)"), (b"x", r"Pairs\(\)"), ({"key": 2}, "would replace the key")],
)
def test_a_value_that_json_cannot_hold_is_shown(tmp_path, value, words):
    with pytest.raises(UnwritableRecord, match=f"record \\('b', .*{words}"):
        write(tmp_path, JsonLines(), [("a", 1), ("b", value), ("c", 1)])


@pytest.mark.parametrize("batch_bytes", [100, 1 << 20])
@pytest.mark.parametrize("line", ['{"x": %s}', '{"x": {"y": [%s]}}'])
def test_a_zero_has_the_same_sign_in_every_batch(tmp_path, line, batch_bytes):
    numbers = ["0.5", "0.5", "-0", "0.5"] * 1000 + ["0.5", "-0.0"]
    path = saved(tmp_path, "".join(f"{line % number}\n" for number in numbers))
    rows = []
    for split in splits_of(path, JsonLines()):
        [(_, piece)] = read_split(split)
        for batch in JsonLines().batches(FS, piece, batch_bytes, ReadStats()):
            batch.expect_arrow()
            rows += batch.arrow().to_pylist()
    assert [number for number, row in enumerate(rows) if "-" in repr(row)] == [len(numbers) - 1]
