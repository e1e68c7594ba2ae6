import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from howdah_common.errors import StorageError
from howdah_common.libraries import cache
from howdah_common.libraries.building import open_environment
from howdah_common.libraries.caller import Caller
from howdah_common.libraries.installed import PLATFORM
from howdah_common.libraries.pins import Pins

DIES_BUILDING = """
import os
from howdah_common.libraries.cache import open_entry

def build(entry):
    (entry.path / "half").touch()
    os.kill(os.getpid(), 9)

open_entry("key", build, lambda: None)
"""


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOWDAH_CACHE_DIR", str(tmp_path))


def entry_of(key, builds=None):
    def build(entry):
        (entry.path / "data").write_bytes(os.urandom(100 << 10))
        if builds is not None:
            builds.append(key)

    return cache.open_entry(key, build, lambda: None)


def last_used(folder, when):
    os.utime(folder.with_name(cache.DONE), (when, when))


def test_many_ask_and_one_builds():
    builds = []
    with ThreadPoolExecutor(8) as pool:
        for entry in pool.map(lambda _: entry_of("key", builds), range(8)):
            assert (entry.path / "data").stat().st_size == 100 << 10
            entry.close()
    assert builds == ["key"]


def test_what_a_killed_build_left_is_not_used():
    assert subprocess.run([sys.executable, "-c", DIES_BUILDING]).returncode == -9
    entry = entry_of("key")
    assert os.listdir(entry.path) == ["data"]
    entry.close()


def test_the_longest_unused_go_but_none_in_use(monkeypatch):
    entries = [entry_of(key) for key in range(4)]
    for age, entry in enumerate(entries):
        last_used(entry.path, age)
    for entry in entries[1:]:
        entry.close()
    monkeypatch.setenv("HOWDAH_LIBRARIES_SIZE", "350k")
    entry_of("new").close()
    assert [entry.path.exists() for entry in entries] == [True, False, False, True]
    entries[0].close()


def test_an_environment_stays_while_its_python_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("HOWDAH_LIBRARIES_SIZE", "0")
    environment = open_environment(Pins([], PLATFORM), tmp_path, Caller())
    environment.close()
    last_used(environment.folder, 0)
    command = [environment.python, "-c", "print(flush=True); input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        cache.trim(cache.cache_folder())
        assert environment.python.exists()
        process.communicate(b"\n")
    cache.trim(cache.cache_folder())
    assert os.listdir(cache.cache_folder()) == []


def test_the_cache_is_a_local_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOWDAH_CACHE_DIR", "s3://bucket/cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert cache.cache_folder().parent == tmp_path / "file/howdah"
    (tmp_path / "file").touch()
    monkeypatch.setenv("HOWDAH_CACHE_DIR", str(tmp_path / "file"))
    with pytest.raises(StorageError, match="Set HOWDAH_CACHE_DIR"):
        entry_of("key")
