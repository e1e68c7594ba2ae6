"""The everyday commands of `howdah fs`, which must work alike on every object store."""

import gzip
import io
import random
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

from howdah.commands.fs import main
from tests.client.store_fixtures import Ran


def fs(*args, code=0, stdin=b""):
    out, err = io.TextIOWrapper(io.BytesIO()), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        assert main(list(args)) == code, (args, err.getvalue())
    return Ran(out.buffer.getvalue(), err.getvalue())


def tour(url):
    """Call this in an empty folder, with nothing at `url` yet."""
    big = random.Random(1).randbytes(9 << 20)
    Path("tree/sub").mkdir(parents=True)
    Path("tree/empty").mkdir()
    files = {"a [1]?%20.txt": b"one\n", "b.gz": gzip.compress(b"two\n"), "sub/big": big, "z": b""}
    for name, data in files.items():
        Path("tree", name).write_bytes(data)
    size = sum(map(len, files.values()))

    def below(top):
        return [line.removeprefix(top) for line in fs("-find", top).lines[1:]]

    top = f"{url}/tree"
    fs("-test", "-e", url, code=1)
    fs("-put", "tree", f"{url}/")
    assert below(top) == sorted(f"/{name}" for name in (*files, "empty", "sub"))
    heading, first, _, folder, *_ = fs("-ls", top).lines
    assert (heading, first.split()[4], folder[0]) == ("Found 5 items", "4", "d")
    assert abs(int(fs("-stat", "%Y", f"{top}/z").out) / 1000 - time.time()) < 600
    assert fs("-count", top).out.split() == ["3", "4", str(size), top]
    assert fs("-du", "-s", top).out.split() == [str(size), str(size), top]
    fs("-test", "-d", f"{top}/empty")
    assert fs("-cat", f"{url}/t*/a*").out + fs("-text", f"{top}/b.gz").out == "one\ntwo\n"
    assert fs("-head", f"{top}/sub/big").data == big[:1024]
    assert fs("-tail", f"{top}/sub/big").data == big[-1024:]

    assert "File exists" in fs("-put", "-", f"{top}/z", stdin=b"new", code=1).err
    fs("-put", "-f", "-", f"{top}/z", stdin=b"new")
    fs("-getmerge", f"{top}/{{a*,z}}", f"{url}/merged")
    assert fs("-cat", f"{url}/merged").out == "one\nnew"

    fs("-cp", top, f"{url}/copy")
    fs("-mv", f"{url}/copy", f"{url}/moved")
    fs("-test", "-e", f"{url}/copy", code=1)
    assert below(f"{url}/moved") == below(top)
    fs("-mv", f"{url}/moved", "file://./back")
    assert Path("back/sub/big").read_bytes() == big
    assert Path("back/empty").is_dir()
    fs("-get", "-p", f"{top}/z")
    assert Path("z").read_text() == "new"

    fs("-mkdir", f"{url}/made")
    fs("-touchz", f"{url}/made/done")
    fs("-rm", f"{url}/made/done")
    fs("-rmdir", f"{url}/made")
    assert fs("-rm", "-r", top).lines == [f"Deleted {top}"]
    assert below(url) == ["/merged"]
