"""Formats under the real command: the manual's examples, and what takes several tasks to show."""

import gzip
import sqlite3
from contextlib import closing

import pyarrow.parquet as pq
import pytest

from howdah import Csv, Job, JsonLines, Parquet
from tests.commandline import howdah, output_lines, write_files
from tests.docs.pages import python_of
from tests.engine.running import SPLIT_SIZE, run

DRIVER = """
    import csv_to_parquet, fasta, throws

    def main(cluster, args):
        print(list(cluster.run(csv_to_parquet.job, "sales.csv", "totals")))
        print(list(cluster.run(fasta.job, "genes.fa", "genes")))
        print(sum(int(line.split()[1]) for line in cluster.run(throws.job, None, "throws")))
"""


def test_the_manuals_examples_run_and_their_results_read_back(tmp_path):
    csv_to_parquet, _, fasta, throws = python_of("docs/formats.md")
    jobs = {"csv_to_parquet.py": csv_to_parquet, "fasta.py": fasta, "throws.py": throws}
    data = {"sales.csv": "shop;price\na;1.5\na;2\n", "genes.fa": ">x\nAC\nGT\n"}
    write_files(tmp_path, {"driver.py": DRIVER, **jobs, **data})
    assert howdah("run", "driver.py", cwd=tmp_path).stdout.splitlines() == [
        "[{'key': 'a', 'value': 3.5}]",
        "[('x', 'ACGT')]",
        "4000",
    ]
    assert gzip.decompress((tmp_path / "genes/part-00000.fa.gz").read_bytes()) == b">x\nACGT\n"


def test_a_cut_archive_fails_the_job_by_name(tmp_path):
    archives = {"in/good.gz": gzip.compress(b"a\n"), "in/zero.gz": b""}
    write_files(tmp_path, {**archives, "in/cut.gz": gzip.compress(b"b\n" * 99)[:15]})
    report = howdah("run", "examples:wordcount", "in", "out", cwd=tmp_path, code=1).stderr
    assert "cut.gz is truncated" in report and "Traceback" not in report
    howdah("run", "examples:wordcount", "in/{good,zero}.gz", "out", cwd=tmp_path)
    assert output_lines(tmp_path / "out") == ["a\t1"]


@pytest.mark.parametrize("partition_by", [None, "id"])
@pytest.mark.parametrize(
    ("format", "text"),
    [
        (Csv(types={"id": int, "price": float}), "id,price\n1,\n2,10\n3,1.5\n"),
        (JsonLines(), '{"id": 1}\n{"price": 10, "id": 2}\n{"id": 3, "price": 1.5}\n'),
    ],
)
def test_a_conversion_has_one_schema_whatever_each_map_meets(tmp_path, format, text, partition_by):
    job = Job(input_format=format, output_format=Parquet(partition_by=partition_by))
    done = run(tmp_path, job, text, {SPLIT_SIZE: 4})
    assert len({pq.read_schema(part) for part in done.output.rglob("part-*")}) == 1
    assert repr(pq.read_table(done.output)["price"].to_pylist()) == "[None, 10.0, 1.5]"


def test_a_column_with_no_values_has_its_stated_type(tmp_path):
    job = Job(input_format=Csv(types={"n": int}), output_format=Parquet())
    assert pq.read_table(run(tmp_path, job, "id,n\nx,\n").output)["n"].type == "int64"


def test_a_query_is_shared_among_maps_and_written_as_parquet(tmp_path):
    rows = [(None, "no id"), *((n, f"é{n}") for n in range(6))]
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db, db:
        db.execute("CREATE TABLE orders (id, item)")
        db.executemany("INSERT INTO orders VALUES (?, ?)", rows)
    job = """
        from howdah import Job, Parquet, Sql
        orders = Sql("sqlite:///shop.db", "SELECT * FROM orders", split_by="id")
        job = Job(input_format=orders, output_format=Parquet())
    """
    write_files(tmp_path, {"export.py": job})
    howdah("run", "export.py", "out", "--split-size", "300", cwd=tmp_path)
    assert len(list(tmp_path.glob("out/part-*"))) == 3
    assert [tuple(row.values()) for row in pq.read_table(tmp_path / "out").to_pylist()] == rows
