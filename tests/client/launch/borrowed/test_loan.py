"""Requests for machines that are refused before any system is asked."""

import sys

import pytest

import howdah
from tests import commandline

COUNT = ["run", "examples:wordcount", "in", "out"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"on": "yarn"}, "Name slurm, ray, spark or spark://HOST:7077"),
        ({"workers": 2}, "need a system"),
        ({"on": "slurm", "workers": 0}, "number of workers is 1 to"),
        ({"on": "slurm", "local": True}, "both with --local and"),
        ({"on": "slurm", "cluster": "folder"}, "both with a cluster and"),
        ({"on": "slurm"}, "needs Slurm's `sbatch`"),
        ({"on": "slurm", "worker_options": ["wait"]}, "Leave out the worker option 'wait'"),
        ({"on": "slurm", "worker_options": {"array": "1-9"}}, "--workers says how many"),
        ({"on": "ray"}, "needs howdah's extra `ray`"),
        ({"on": "spark"}, "needs pyspark"),
    ],
)
def test_a_wrong_call_or_a_missing_program_is_named(monkeypatch, tmp_path, options, words):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    for module in ("ray", "pyspark"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(howdah.HowdahError, match=words):
        howdah.connect(**options)


def test_the_commands_refuse_them_too():
    told = commandline.howdah(*COUNT, "--on", "slurm", "--detach", code=2).stderr
    assert "--detach needs a cluster that outlives" in told
    job = ["streaming", "-input", "in", "-output", "out"]
    told = commandline.howdah(*job, "--on=slurm", "--workers", "many", code=1).stderr
    assert "--workers takes a number" in told
