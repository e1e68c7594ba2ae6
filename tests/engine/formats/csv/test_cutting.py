"""Cuts are found from the bytes near them, and one that was guessed wrong changes no record."""

import random
from pathlib import Path

import pytest

import howdah
from howdah_engine.formats import Csv
from howdah_engine.formats.base import ReadStats
from howdah_engine.formats.csv import cutting
from howdah_engine.formats.errors import BadInput
from howdah_engine.formats.lines import line_reader
from howdah_engine.job import Job
from howdah_engine.plan.splits import read_split
from tests.engine.formats.helpers import FS, SPLIT_SIZE, read, saved, splits_of

TABLE_IN_A_FIELD = "9,9\n" * 100_000


def bytes_read_so_far():
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="It needs Linux's count of reads.")
@pytest.mark.parametrize("row", ["1,plain\n", '1,""\n', '1,"top\n2,fake\nend"\n'])
def test_the_plan_reads_only_near_the_cuts(tmp_path, row):
    path = saved(tmp_path, "id,note\n" + row * (8_000_000 // len(row)))
    splits_of(path, Csv(), 2 << 20)  # This loads the modules.
    before = bytes_read_so_far()
    splits = splits_of(path, Csv(), 2 << 20)
    assert bytes_read_so_far() - before < 1 << 20
    starts = [read_split(split)[0][1].start for split in splits[1:]]
    assert [(start - len("id,note\n")) % len(row) for start in starts] == [0, 0, 0]


def test_a_piece_is_told_the_overlap_that_it_would_find_alone(tmp_path, monkeypatch):
    dice, format, wrong_guesses = random.Random(1), Csv(), 0
    parts = ["1,2\n"] * 8 + ['1,"\n', '"\n', '""', '"x"', "\r", "1,2\r\n", "a", ","]
    monkeypatch.setattr(cutting, "LOOK_BACK_BYTES", 8)
    for _ in range(200):
        path = saved(tmp_path, "a,b\n" + "".join(dice.choices(parts, k=30)))
        try:
            expected = read(path, format)
        except BadInput:
            continue
        records, stats = [], ReadStats()
        for split in splits_of(path, format, dice.randint(10, 40)):
            for _, piece in read_split(split):
                assert format.find_overlap(FS, piece) == stats.overrun_bytes
                wrong_guesses += bool(stats.overrun_bytes)
                batches = format.batches(FS, piece, dice.randint(1, 30), stats)
                records += [record for batch in batches for record in batch.records()]
        assert records == expected and stats.bytes_read == path.stat().st_size
    assert wrong_guesses > 50


@pytest.mark.parametrize(("reducer", "skips"), [(sum, 0), (None, 1)])
def test_a_job_is_right_though_a_long_field_looks_like_rows(tmp_path, monkeypatch, reducer, skips):
    monkeypatch.setenv("HOWDAH_CACHE_DIR", str(tmp_path / "cache"))
    path = saved(tmp_path, f'id,note\n1,a\n2,"{TABLE_IN_A_FIELD}"\n' + "3,\n" * 30_000 + "4,bc\n")
    job = Job(
        lambda row: (row["id"], len(row["note"])) if row["note"] else None,
        reducer,
        input_format=Csv(),
        skip_bad_records=skips,
        conf={SPLIT_SIZE: 130_000},
    )
    with howdah.connect() as cluster:
        for output in ("out", "resumed"):
            result = cluster.run(job, str(path), str(tmp_path / output), resume=True)
            assert list(result) == ["1\t1", f"2\t{len(TABLE_IN_A_FIELD)}", "4\t2"]
            counters = result.counters
            assert (counters["MAP_INPUT_RECORDS"], counters["SKIPPED_RECORDS"]) == (30_003, 0)
            assert counters["NUM_FAILED_MAPS"] == 0


@pytest.mark.parametrize("size", [None, 2])
def test_the_quote_that_is_never_closed_is_the_one_that_is_named(tmp_path, size):
    path = saved(tmp_path, 'a,b\n1,2\n"x\ny","\nz\nz\n')
    with pytest.raises(BadInput, match="line 4: a quote opens"):
        read(path, Csv(), size, batch_bytes=1)


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="It needs Linux's count of reads.")
@pytest.mark.parametrize("row", ["1,plain\n", '1,""\n'])
def test_a_start_is_proved_from_no_further_back_than_a_record_can_reach(tmp_path, monkeypatch, row):
    monkeypatch.setattr(line_reader, "MAX_RECORD_BYTES", cutting.LOOK_BACK_BYTES)
    path = saved(tmp_path, "id,note\n" + row * (8_000_000 // len(row)))
    [(_, piece)] = read_split(splits_of(path, Csv(), 2 << 20)[-1])
    before = bytes_read_so_far()
    assert Csv().find_overlap(FS, piece) == 0
    assert bytes_read_so_far() - before < 1 << 20


def test_a_sample_that_starts_within_a_field_fails_no_job(tmp_path):
    """To a piece that starts inside the field, its closing quote opens one that never closes."""
    path = saved(tmp_path, f'id,note\n2,"{TABLE_IN_A_FIELD}"\n' + "1,a\n" * 3 + "x,y\n\n" * 9)
    job = Job(lambda row: (row["id"], 1), sum, input_format=Csv(), total_order=True, reducers=2)
    with howdah.connect(local=True) as cluster:
        assert list(cluster.run(job, str(path), str(tmp_path / "out"))) == ["1\t3", "2\t1", "x\t9"]
