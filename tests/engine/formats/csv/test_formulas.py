"""Which cells gain an apostrophe, and that reading undoes it."""

import csv

import pytest

from howdah_engine.formats import Csv
from howdah_engine.job import Job
from howdah_engine.task import task
from tests.commandline import howdah, write_files
from tests.engine.formats.helpers import read, saved, write
from tests.engine.running import run

PROSE = [
    *("- fix parse() crash", "-1 day(s)", "=) thanks", "== Title ==", "@ada (or item(s))"),
    *("- call f(x, y) twice, in 2.1", "+44(0)20 7946", "=> next", "=====", "=== A 2 ===", "=-)"),
    *("- tea | coffee, thanks!", "+ file(s) added"),
]
FORMULAS = [
    *("=1+1", "=A1", "@SUM(A1)", '+HYPERLINK("x")', "- x CHAR(65)", "- x char(65)", "==1+1"),
    *("+cmd|' /C calc'!A0", "- cmd | x ! A0", "=) +cmd|'/C calc'!A0", "\t=-A1", "=(1)", "@f(x)"),
    *('- day(s) + webdienst("http://h/")', "-1+LOG10(A:A)", "- now()", "- f(g())", '== f("x") =='),
]


def cells_in(folder):
    with (folder / "part-00000.csv").open(newline="") as file:
        return [cell for [cell] in csv.reader(file)][1:]


def written(folder, cells):
    write(folder, Csv(), [(None, {"a": cell}) for cell in cells])
    assert read(folder, Csv()) == [{"a": cell} for cell in cells]
    return cells_in(folder)


def test_prose_stays_as_it_is(tmp_path):
    assert written(tmp_path, PROSE) == PROSE


def test_what_a_spreadsheet_could_act_on_is_guarded(tmp_path):
    assert written(tmp_path, FORMULAS) == [f"'{cell}" for cell in FORMULAS]


@pytest.mark.parametrize("start", ["'", "''"])
def test_a_cells_own_apostrophe_is_read_back(tmp_path, start):
    assert (
        written(tmp_path, [start + cell for cell in ["tis", *PROSE, *FORMULAS]])[0][-4:] == "'tis"
    )


def test_prose_that_was_stored_with_a_guard_is_read_without_it(tmp_path):
    path = saved(tmp_path, "a\n'- fix parse() crash\n'=) thanks\n''=) thanks\n'tis\n")
    cells = ["- fix parse() crash", "=) thanks", "'=) thanks", "'tis"]
    assert read(path, Csv()) == [{"a": cell} for cell in cells]


def test_guarded_cells_are_counted_in_every_output(tmp_path):
    def mapper(line):
        task.write("parted", None, {"a": line, "size": len(line)})
        yield None, {"a": line}

    job = Job(mapper, output_format=Csv(), outputs={"parted": Csv(partition_by="size")})
    counters = run(tmp_path, job, "\n".join(PROSE + FORMULAS)).counters
    assert counters["GUARDED_CELLS"] == 2 * len(FORMULAS)
    assert "GUARDED_CELLS" not in run(tmp_path, job, "\n".join(PROSE)).counters


def test_a_copy_changes_only_formulas_and_its_summary_counts_them(tmp_path):
    kept = [*PROSE, "'tis", "'=1+1", "''=1+1", "'=) thanks", "'- fix parse() crash"]
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([cell] for cell in ["a", *kept, "=A1"])
    source = "from howdah import Csv, Job\njob = Job(input_format=Csv(), output_format=Csv())"
    write_files(tmp_path, {"job.py": source})
    summary = howdah("run", "job.py", "in.csv", "out", cwd=tmp_path).stderr
    assert cells_in(tmp_path / "out") == [*kept, "'=A1"]
    assert "Guarded  1 cell that a spreadsheet would run" in summary
