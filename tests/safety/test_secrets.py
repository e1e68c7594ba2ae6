"""A database's password, through a real job that fails. The token's own test is in cluster/."""

import httpx

from tests.cluster.rig import Rig
from tests.commandline import howdah, write_files

PASSWORD = "hunter2-of-the-database"
JOB = """
    import os
    from howdah import Job, Sql

    job = Job(input_format=Sql(os.environ["DATABASE"], "SELECT 1"))
"""


def test_a_databases_password_is_in_no_output_page_or_log(tmp_path):
    # A folder with no socket in it stands for a server that is down.
    url = f"postgresql+psycopg://ada:{PASSWORD}@/sales?host={tmp_path}"
    write_files(tmp_path, {"job.py": JOB})
    with Rig(tmp_path / "cluster", nodes=1) as rig:
        run = ["run", "job.py", "/out", "--param", f"url={url}", "-D", f"my.url={url}"]
        done = howdah(*run, cwd=tmp_path, code=1, HOWDAH_CLUSTER=rig.folder, DATABASE=url)
        assert "postgresql+psycopg:///sales" in done.stderr
        [job] = rig.jobs.jobs()
        paths = [f"/api/v1/jobs/{job.id}{part}" for part in ("", "/conf", "/failure", "/attempts")]
        paths += ["/", f"/jobs/{job.id}"]
        for attempt in rig.jobs.attempts(job.id):
            paths += [f"/attempts/{attempt.id}", f"/api/v1/attempts/{attempt.id}/log"]
        with httpx.Client(base_url=rig.file.url, headers=rig.access.headers, trust_env=False) as c:
            seen = {path: c.get(path).raise_for_status().text for path in paths}
    seen |= {str(log): log.read_text() for log in rig.folder.rglob("*.log")}
    seen["the command"] = done.stdout + done.stderr
    secrets = (PASSWORD, rig.access.token)
    assert not [place for place, text in seen.items() if any(each in text for each in secrets)]
