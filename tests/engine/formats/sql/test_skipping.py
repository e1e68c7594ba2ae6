import sqlite3
from contextlib import closing

from howdah import Job, Sql
from howdah_engine.protocol.messages import Cause, Kind
from tests.engine.running import Run


def test_a_retry_never_skips_a_row_that_has_taken_the_bad_ones_place(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as db:
        db.executescript("CREATE TABLE t (n); INSERT INTO t VALUES (1), (2), (3)")
        rows = Sql(f"sqlite:///{tmp_path}/a.db", "SELECT n FROM t")
        job = Job(lambda row: (row["n"], None), input_format=rows, skip_bad_records=1)
        done = Run(tmp_path, job, [""])
        done.attempt(Kind.PLAN)
        blame = {"careful": True, "skips": {"0": "It died."}, "skipped_records": {"0": "{'n': 1}"}}
        assert done.attempt(Kind.MAP, **blame).skipped == 1
        db.executescript("DELETE FROM t WHERE n = 1; INSERT INTO t VALUES (1)")
    failure = done.attempt(Kind.MAP, **blame).failure
    assert failure.cause is Cause.JOB and "now come in another order" in failure.message
