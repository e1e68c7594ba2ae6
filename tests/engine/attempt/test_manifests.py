"""An attempt's manifest lists all that it wrote, and not just what is still there."""

import bz2
import gzip
import os
import shutil
from pathlib import Path

import pytest

from howdah import Job, task
from howdah_engine.formats import JsonLines, Text
from tests.engine.running import fail, run


def listed(done):
    manifests = [outcome.manifest for outcome in done.outcomes if outcome.manifest]
    return {path: size for manifest in manifests for path, size in manifest.files.items()}


def test_every_kind_of_file_is_listed_with_its_size(tmp_path):
    def mapper(line):
        number = int(line)
        task.write("log", line, None)
        folder = Path(task.output_dir, "notes")
        folder.mkdir(exist_ok=True)
        (folder / f"{number}.txt").write_text(line * 3)
        yield None, {"odd": number % 2, "n": number}

    formats = {"output_format": JsonLines(partition_by="odd"), "outputs": {"log": Text()}}
    done = run(tmp_path, Job(mapper, skip_bad_records=1, **formats), "1\nx\n2\n", careful=True)
    assert listed(done) == {path: len(data) for path, data in done.files().items()}
    assert set(map(os.path.dirname, listed(done))) == {
        "odd=0",
        "odd=1",
        "_log",
        "_skipped",
        "notes",
    }


def test_a_part_that_is_deleted_while_it_is_written_is_still_listed(tmp_path):
    def mapper(line):
        if line == "last":
            [folder] = tmp_path.glob("job*/*.out")
            shutil.rmtree(folder)
        yield line, None

    done = run(tmp_path, Job(mapper), "line\n" * 300_000 + "last\n")
    assert (listed(done), done.files()) == ({"part-00000": 1_500_005}, {})


@pytest.mark.parametrize("mode", ["wb", "wt"])
@pytest.mark.parametrize("opener", [open, gzip.open, bz2.open])
def test_a_file_that_the_task_left_open_is_whole(tmp_path, opener, mode):
    kept = []

    def mapper(line):
        if not kept:
            kept.append(opener(task.output_dir / "side", mode))
        kept[0].write(line if mode == "wt" else line.encode())
        yield line, None

    with opener(run(tmp_path, Job(mapper), "a\nb\n").output / "side", "rb") as file:
        assert file.read() == b"ab"


def test_a_link_to_a_folder_is_refused_rather_than_left_out(tmp_path):
    job = Job(lambda line: (task.output_dir / "model").symlink_to(tmp_path))
    assert "model in task.output_dir is a link to a folder" in fail(tmp_path, job, "a\n").message
