from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from howdah import Csv, Job, JsonLines, Parquet
from howdah_engine.formats.errors import BadInput
from howdah_engine.plan.splits import make_splits, read_records, read_split, survey
from tests.engine.formats.helpers import FS, batches_of, read, saved, write
from tests.engine.running import run

FIRST, ADDED = date(2026, 1, 3), date(2026, 1, 4)


def table_by_day(folder, day=FIRST):
    write(folder, Parquet(partition_by="day"), [(None, {"day": day, "n": 0})])


def add(folder, **columns):
    folder.mkdir(parents=True)
    pq.write_table(pa.table({"n": [1], **columns}), folder / "added.parquet")


def days(path):
    return [row["day"] for row in sorted(read(path, Parquet()), key=lambda row: row["n"])]


@pytest.mark.parametrize(
    ("first", "text", "added"),
    [
        (FIRST, "2026-01-04", ADDED),
        (FIRST, "2025-01-01", date(2025, 1, 1)),
        (FIRST, "2026-01-04/batch-7", ADDED),
        (FIRST, "2026-01-04/hour=1", ADDED),
        (FIRST, "__HIVE_DEFAULT_PARTITION__", None),
        (3, "04", 4),
        (True, "false", False),
        (Decimal("1.5"), "2", Decimal(2)),
        (datetime(2026, 1, 3, 1), "2026-01-04 02%3A00%3A00", datetime(2026, 1, 4, 2)),
    ],
)
def test_an_added_folder_gets_the_tables_type(tmp_path, first, text, added):
    table_by_day(tmp_path, first)
    add(tmp_path / f"day={text}")
    for path in (tmp_path, tmp_path / "day=*"):
        assert days(path) == [first, added]
        assert len({batch.arrow()["day"].type for batch in batches_of(path, Parquet())}) == 1
    assert {row["day"] for row in read_records(FS, str(tmp_path), Parquet())} == {first, added}


@pytest.mark.parametrize("own", [ADDED, "2026-01-04", datetime(2026, 1, 4)])
def test_so_does_an_added_file_that_holds_the_column_itself(tmp_path, own):
    table_by_day(tmp_path)
    add(tmp_path / "day=2026-01-04", day=[own])
    assert repr(days(tmp_path)) == repr([FIRST, ADDED])


@pytest.mark.parametrize("own", ["soon", datetime(2026, 1, 4, 12)])
def test_a_files_own_value_is_never_cut_to_fit(tmp_path, own):
    table_by_day(tmp_path)
    add(tmp_path / "day=2026-01-04", day=[own])
    with pytest.raises(BadInput, match=r"added\.parquet holds the column 'day' as"):
        days(tmp_path)


def test_folders_leave_a_column_that_every_file_holds_alone(tmp_path):
    add(tmp_path / "day=all", day=[ADDED])
    assert days(tmp_path) == [ADDED]


def test_a_value_that_the_type_cannot_hold_makes_all_rows_text(tmp_path):
    table_by_day(tmp_path)
    add(tmp_path / "day=unknown")
    assert days(tmp_path) == ["2026-01-03", "unknown"]
    [listing] = survey(FS, [(str(tmp_path), Parquet())])
    assert "'unknown', which is no date" in listing.warnings[0]


def test_jobs_that_state_different_types_give_the_one_that_holds_all(tmp_path):
    table_by_day(tmp_path, 1)
    table_by_day(tmp_path, 2.5)
    assert repr(days(tmp_path)) == "[1.0, 2.5]"


def test_inputs_share_a_type_within_a_table_but_not_between_tables(tmp_path):
    table_by_day(tmp_path / "a")
    for table in "ab":
        add(tmp_path / table / "day=2026-01-04")
    paths = ["a/day=2026-01-03", "a/day=2026-01-04", "b"]
    splits = make_splits(FS, [(f"{tmp_path}/{path}", Parquet()) for path in paths], {})
    types = [piece.folder_columns[0].type for split in splits for _, piece in read_split(split)]
    assert types == [pa.date32(), pa.date32(), pa.string()]


def test_a_total_order_samples_the_same_type_that_its_maps_read(tmp_path):
    table_by_day(tmp_path / "table")
    add(tmp_path / "table/day=2026-01-04")
    job = Job(lambda row: (row["day"].day, 1), input_format=Parquet(), total_order=True, reducers=2)
    done = run(tmp_path, job, [tmp_path / "table"])
    assert "".join(p.read_text() for p in sorted(done.output.glob("part-*"))) == "3\t1\n4\t1\n"


def test_empty_texts_and_nulls_stay_apart_at_every_level(tmp_path):
    rows = [{"a": a, "b": b, "n": 1} for a in ("", None, "x") for b in ("", None, "x")]
    write(tmp_path, Parquet(partition_by=["a", "b"]), [(None, row) for row in rows])
    assert sorted(read(tmp_path, Parquet()), key=repr) == sorted(rows, key=repr)


@pytest.mark.parametrize(
    ("folder", "value"), [("Z%C3%BCrich", "Zürich"), ("", ""), ("a%20b", "a b")]
)
def test_folders_that_the_first_version_named_are_still_read(tmp_path, folder, value):
    table_by_day(tmp_path, "x")
    (tmp_path / "day=x").rename(tmp_path / f"day={folder}")
    assert days(tmp_path) == [value]


@pytest.mark.parametrize("size", [None, 4])
@pytest.mark.parametrize(
    ("format", "text"),
    [
        (Csv(types={"n": int, "day": int}), "n\n1\n1\n"),
        (JsonLines(), '{"n": 1}\n{"n": 1}\n'),
        (JsonLines(), '{"n": 1}\n{"n": 1, "day": 4}\n'),
    ],
)
def test_csv_and_json_rows_get_the_columns_that_only_folders_hold(tmp_path, format, text, size):
    write(tmp_path, type(format)(partition_by="day"), [(None, {"n": 0, "day": 3})])
    saved(tmp_path, text, "day=4/added")
    expected = [{"n": 0, "day": 3}, {"n": 1, "day": 4}, {"n": 1, "day": 4}]
    assert read(tmp_path, format, size) == expected
    batches = batches_of(tmp_path, format, size)
    assert [row for batch in batches for row in batch.arrow().to_pylist()] == expected
    saved(tmp_path, text, "day=soon/added")
    with pytest.raises(BadInput, match="whose 'day' is 'soon', which is no int"):
        read(tmp_path, format, size)


def test_a_rows_own_column_wins_and_other_records_stay_as_they_are(tmp_path):
    assert read(saved(tmp_path, '{"day": 1}\n[2]\n{}', "day=mon/a"), JsonLines()) == [
        {"day": 1},
        [2],
        {"day": "mon"},
    ]
    assert read(saved(tmp_path, "a,mon", "day=mon/b"), Csv(header=False)) == [{0: "a", 1: "mon"}]


def test_a_conversion_keeps_the_columns_of_folders(tmp_path):
    for day in ("mon", "__HIVE_DEFAULT_PARTITION__"):
        saved(tmp_path, "n\n1\n", f"table/day={day}/a.csv")
    done = run(tmp_path, Job(input_format=Csv(), output_format=Parquet()), [tmp_path / "table"])
    assert done.records() == [{"n": "1", "day": None}, {"n": "1", "day": "mon"}]
