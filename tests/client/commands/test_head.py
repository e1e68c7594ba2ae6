import gzip
import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

from howdah.__main__ import run
from howdah_common.errors import UsageError
from tests.commandline import environment
from tests.engine.running import pairs_file


@pytest.fixture
def head(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HOWDAH_CLUSTER", raising=False)

    def head(*args):
        assert run(["head", *args]) == 0
        return capsys.readouterr().out.splitlines()

    return head


@pytest.mark.parametrize(
    ("files", "lines"),
    [
        ({"in/a": "", "in/b": b"x\t1\n\x1b[2J\xff\nz\n"}, ["x\t1", "\\x1b[2J\\udcff"]),
        ({"in/a.csv.gz": gzip.compress(b"n;w\n1;a\n2;b\nbad\n")}, ["n\tw", "1\ta", "2\tb"]),
        ({"in/d=1/a.jsonl": '{"a": "x\\ny"}\n{"b": 2}\n'}, ["a\td\tb", "x\\ny\t1\t", "\t1\t2"]),
        ({"in/_SUCCESS": ""}, []),
    ],
)
def test_it_prints_the_first_records_in_the_files_format(head, write, files, lines):
    write(files)
    assert head("-n", "2", "in") == lines


def test_parquet_is_known_by_its_bytes(head):
    pq.write_table(pa.table({"n": range(20)}), "000000_0")
    assert head("000000_0") == ["n", *map(str, range(10))]


@pytest.mark.parametrize("command", [["head", "in"], ["fs", "-fs", "local", "-text", "in/*"]])
def test_the_orc_file_on_which_arrow_crashes_is_named(tmp_path, command):
    (tmp_path / "in").mkdir()
    for rows, name in enumerate(["a", "b %s $(echo x)"], 1):
        orc.write_table(pa.table({"n": range(rows)}), tmp_path / "in" / name)
    # Which damage crashes Arrow depends on its version.
    script = """if True:
        import signal, pyarrow.orc as orc, howdah.__main__
        read = orc.ORCFile.read_stripe
        def crash(file, *args):
            return read(file, *args) if file.nrows == 1 else signal.raise_signal(signal.SIGKILL)
        orc.ORCFile.read_stripe = crash
        howdah.__main__.main()
    """
    options = {"cwd": tmp_path, "env": environment(), "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "-c", script, *command], **options)
    [told] = done.stderr.splitlines()
    assert done.returncode and "in/b %s $(echo x)' crashed" in told


def test_pairs_are_unpickled_only_when_asked(head, write):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, ("made",)

    write({"in/a.txt": "text\n"})
    pairs_file("in/b.txt", [("k", MakesAFolder())])
    with pytest.raises(UsageError, match="--unpickle"):
        head("in/b.txt")
    with pytest.raises(Exception, match="typed pairs, not text"):
        head("in")
    assert not os.path.exists("made")
    assert head("in/b.txt", "--unpickle") == ["key\tvalue", "k\tNone"]


def test_it_reads_the_block_store_and_local_files_beside_it(
    head, write, howdah_cluster, monkeypatch
):
    howdah_cluster.fs.pipe("/head/a.csv", b"n\n1\n")
    write({"b.txt": "local\n"})
    address = howdah_cluster._session.address
    monkeypatch.setenv("HOWDAH_CLUSTER", address.url)
    monkeypatch.setenv("HOWDAH_TOKEN", address.access.token)
    assert (head("/head"), head("file://./b.txt")) == (["n", "1"], ["local"])
    with pytest.raises(UsageError, match="/nowhere does not exist"):
        head("/nowhere")
