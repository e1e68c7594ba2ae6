"""Formats under the real command: the manual's examples, and what takes several tasks to show."""

import gzip

import pyarrow.parquet as pq

from tests.commandline import howdah, output_lines, write_files
from tests.docs.pages import python_of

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


def test_parts_that_disagree_fail_the_job_until_it_has_a_schema(tmp_path):
    job = "from howdah import *\njob = Job(input_format=JsonLines(), output_format=Parquet({}))"
    jobs = {"bad.py": job.format(""), "good.py": job.format("schema={'price': float}")}
    write_files(tmp_path, {"in": '{"price": 10}\n{"price": 1.5}\n', **jobs})
    arguments = ["in", "out", "--split-size", "14"]
    report = howdah("run", "bad.py", *arguments, cwd=tmp_path, code=1).stderr
    assert "'price'" in report and "schema=" in report and not (tmp_path / "out").exists()
    howdah("run", "good.py", *arguments, cwd=tmp_path)
    assert pq.read_table(tmp_path / "out")["price"].to_pylist() == [10.0, 1.5]


def test_a_cut_archive_fails_the_job_by_name(tmp_path):
    archives = {"in/good.gz": gzip.compress(b"a\n"), "in/zero.gz": b""}
    write_files(tmp_path, {**archives, "in/cut.gz": gzip.compress(b"b\n" * 99)[:15]})
    report = howdah("run", "examples:wordcount", "in", "out", cwd=tmp_path, code=1).stderr
    assert "cut.gz is truncated" in report and "Traceback" not in report
    howdah("run", "examples:wordcount", "in/{good,zero}.gz", "out", cwd=tmp_path)
    assert output_lines(tmp_path / "out") == ["a\t1"]
