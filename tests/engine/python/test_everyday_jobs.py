"""The benchmarks' everyday jobs give the same results compiled and not, even on damaged input."""

from dataclasses import replace

import pytest

from benchmarks.everyday import everyday_jobs
from benchmarks.everyday.generators import GENERATORS
from tests.engine.running import Run

RECORDS = 600
RECORD_COUNTERS = {"MAP_INPUT_RECORDS", "MAP_OUTPUT_RECORDS", "SKIPPED_RECORDS"}


@pytest.fixture(scope="module", params=[0, 0.05], ids=["clean", "damaged"])
def dirt(request):
    return request.param


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, dirt):
    folders = {name: tmp_path_factory.mktemp(name) for name in GENERATORS}
    for name, folder in folders.items():
        GENERATORS[name](folder, RECORDS, dirt)
    return folders


def result_of(done):
    """A reducer may fail on what a damaged record gave it, and must then fail alike."""
    if failure := done.failure:
        return failure.message, failure.traceback, failure.culprit and failure.culprit.place
    counters = {k: n for k, n in done.counters.items() if k in RECORD_COUNTERS or not k.isupper()}
    skipped = {name: data for name, data in done.files().items() if name.startswith("_skipped")}
    return repr(done.parts()), skipped, counters


@pytest.mark.parametrize("everyday", everyday_jobs(), ids=lambda everyday: everyday.name)
def test_compiling_changes_no_result(tmp_path, inputs, dirt, everyday):
    job = replace(everyday.job, skip_bad_records=RECORDS)
    compiled, in_python = (
        Run(tmp_path, job, [inputs[everyday.input]], {"howdah.compile": choice}).run()
        for choice in ("true", "false")
    )
    assert result_of(compiled) == result_of(in_python)
    assert dirt or (in_python.records() and not in_python.counters["SKIPPED_RECORDS"])
    assert not in_python.counters["COMPILED_MAPS"] + in_python.counters["COMPILED_REDUCES"]
