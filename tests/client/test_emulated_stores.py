"""Google Cloud Storage and Azure Blob Storage, as their emulators serve them."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import howdah
from howdah.examples import wordcount
from howdah_common.errors import FileChanged, HowdahError, PathExists, UsageError
from howdah_common.fs.local import LocalFileSystem
from howdah_common.stores.resolver import Resolver
from tests.client.fsshell.tour import tour
from tests.commandline import environment
from tests.outside import emulators


@pytest.mark.parametrize(
    ("emulator", "url"),
    [(emulators.gcs, "gs://lake"), (emulators.azure, "abfs://lake")],
    ids=["gcs", "azure"],
)
def test_the_shell_writers_and_jobs(emulator, url, tmp_path):
    """It takes a new process: fsspec has one thread, which stays in the network where it began."""
    with emulator() as variables:
        variables = environment(PYTHONPATH=Path(__file__).parents[2], **variables)
        subprocess.run([sys.executable, __file__, url], cwd=tmp_path, env=variables, check=True)


def check_writers(store, url):
    lock = f"{url}/lock"
    version = store.put(lock, b"mine", new=True)
    with pytest.raises(PathExists):
        store.put(lock, b"theirs", new=True)
    with pytest.MonkeyPatch.context() as patch:  # Now only the server can refuse, as in a race.
        patch.setattr(store, "head", lambda path: None)
        with pytest.raises(PathExists):
            store.put(lock, b"theirs", new=True)

    for size in (1, 9 << 20):
        with pytest.raises(ZeroDivisionError), store.create(lock, overwrite=True) as writer:
            writer.write(bytes(size))
            raise ZeroDivisionError
    store.create(lock, overwrite=True).write(b"never closed")
    with suppress(UsageError):  # adlfs would cut this name short.
        store.put(f"{lock}#2", b"another")
    assert store.get(lock)[0] == b"mine"

    store.put(lock, b"ours", version=version)
    with pytest.raises(FileChanged):
        store.open(lock, version).read()


def check_jobs(store, url):
    output = f"{url}/counts"
    with howdah.connect() as cluster:
        for text, reducers in ((b"old words\n", 3), (b"to be to\n", 1)):
            store.put(f"{url}/in/a", text)
            conf = {"mapreduce.job.reduces": str(reducers)}
            job = howdah.Job(mapper=wordcount.mapper, reducer=sum, conf=conf)
            cluster.run(job, f"{url}/in", output, overwrite=True)
        with pytest.raises(PathExists):
            cluster.run(job, f"{url}/in", output)
        with pytest.raises(HowdahError, match="missing"):
            cluster.run(job, f"{url}/in", url.replace("lake", "missing"))
    assert [file.place for file in store.list_files(url)] == [
        "counts/_SUCCESS",
        "counts/part-00000",
        "in/a",
    ]
    assert store.get(f"{output}/part-00000")[0] == b"be\t1\nto\t2\n"


if __name__ == "__main__":
    [bucket] = sys.argv[1:]
    opened = Resolver(LocalFileSystem()).of(bucket)
    tour(f"{bucket}/tour")
    check_writers(opened, f"{bucket}/writers")
    check_jobs(opened, f"{bucket}/jobs")
