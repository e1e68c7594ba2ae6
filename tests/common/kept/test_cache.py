import io
import os
import random
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from howdah_common.kept.cache import CannotKeep, WorkCache
from howdah_common.kept.signing import user_secret
from tests.commandline import howdah
from tests.needs import need

DIES_WRITING = """
import io, os
from howdah_common.kept.cache import WorkCache
WorkCache().put("key", b"new", {"a": lambda: io.BytesIO(b"new"), "b": lambda: os.kill(0, 9)})
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOWDAH_CACHE_DIR", str(tmp_path / "not/yet/there"))
    return tmp_path / f"not/yet/there/work-{os.getuid()}"


def problem(cache):
    with pytest.raises(CannotKeep) as refusal:
        cache.put("trial", b"")
    return str(refusal.value)


def put(cache, key, data, label=""):
    cache.put(key, data[:10], {"a": lambda: io.BytesIO(data)}, label)


def read(cache, key):
    entry, copy = cache.get(key), io.BytesIO()
    if not entry or not entry.copy("a", copy.write):
        return None
    assert entry.record == copy.getvalue()[:10]
    return copy.getvalue()


def stored(folder):
    return sorted(path for path in folder.iterdir() if path.name != "trimmed")


def age(folder, seconds):
    for path in folder.iterdir():
        os.utime(path, (path.stat().st_mtime - seconds,) * 2)


@pytest.mark.parametrize("kind", ["folder", "s3"])
def test_an_entry_is_kept_replaced_and_removed(kind, request, tmp_path):
    cache = WorkCache(request.getfixturevalue("s3").url if kind == "s3" else "")
    source, target = tmp_path / "source", tmp_path / "target"
    source.write_bytes(data := os.urandom(9 << 20))
    assert (cache.get("key"), cache.contents()) == (None, [])
    put(cache, "key", b"earlier")
    cache.put("key", b"record", {"../any/name": source, "empty": io.BytesIO}, "a job")
    entry = cache.get("key")
    assert (entry.record, entry.sizes) == (b"record", {"../any/name": len(data), "empty": 0})
    assert entry.link("../any/name", target) and target.read_bytes() == data
    assert target.samefile(source) == (kind == "folder")
    assert entry.link("empty", target) and target.read_bytes() == b""
    assert [(label, len(held.stored_names)) for label, held in cache.contents()] == [("a job", 3)]
    assert WorkCache(cache.location, "another user's key").get("key") is None
    cache.clear()
    assert not entry.link("../any/name", target) and not target.exists()
    assert (cache.get("key"), cache.contents()) == (None, [])


def test_any_damage_is_a_miss(folder, tmp_path):
    cache, rng = WorkCache(), random.Random(1)
    for _ in range(200):
        put(cache, "key", data := rng.randbytes(200))
        assert read(cache, "key") == data
        path = rng.choice(stored(folder))
        old, at = path.read_bytes(), rng.randrange(path.stat().st_size)
        flipped = old[:at] + bytes([old[at] ^ 1 << rng.randrange(8)]) + old[at + 1 :]
        new = rng.choice([None, old[:at], old + b"\0", flipped])
        path.unlink() if new is None else path.write_bytes(new)
        assert read(cache, "key") is None
        assert not (entry := cache.get("key")) or not entry.link("a", tmp_path / "target")
        cache.clear()


def test_no_entry_stands_in_for_another(folder):
    cache = WorkCache()
    cache.put("one", b"1")
    cache.put("two", b"2")
    first, second = stored(folder)
    second.write_bytes(first.read_bytes())
    assert [cache.get("one"), cache.get("two")].count(None) == 1


def test_a_killed_writer_leaves_the_earlier_entry(folder):
    put(cache := WorkCache(), "key", b"earlier")
    killed = subprocess.run([sys.executable, "-c", DIES_WRITING], start_new_session=True)
    assert killed.returncode == -signal.SIGKILL
    assert read(cache, "key") == b"earlier"
    stored(folder)[0].unlink()
    age(folder, 2 * 3600)
    cache.trim()
    assert stored(folder) == []


def test_writers_at_once_never_mix_their_work():
    def write_and_read(number):
        put(cache := WorkCache(), "key", bytes([number]) * 1000)
        return read(cache, "key")

    with ThreadPoolExecutor(8) as pool:
        seen = [*pool.map(write_and_read, range(200)), last := read(WorkCache(), "key")]
    assert last and all(data is None or data == data[:1] * 1000 for data in seen)


def test_the_old_and_the_longest_unused_go(folder, monkeypatch):
    cache = WorkCache()
    for key in "abcde":
        put(cache, key, bytes(100 << 10))
        age(folder, 1.5 * 86_400)
    assert cache.get("a") is None and cache.get("b")
    monkeypatch.setenv("HOWDAH_CACHE_SIZE", "250k")
    (cache := WorkCache()).trim()
    assert [key for key in "abcde" if cache.get(key)] == ["b", "e"]
    with pytest.raises(CannotKeep, match=r"room for only 250\.0 KiB"):
        put(cache, "large", bytes(300 << 10))
    assert len(stored(folder)) == 4


def test_it_is_private_and_its_key_lies_apart(folder, tmp_path, monkeypatch):
    monkeypatch.delenv("HOWDAH_CACHE_KEY")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: user_secret(), range(8)))) == 1
    folder.mkdir(mode=0o755, parents=True)
    (tmp_path / "source").write_text("data")
    WorkCache().put("key", b"", {"a": tmp_path / "source"})
    for path in (folder, *folder.iterdir(), *(tmp_path / "home").rglob("*")):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077
    assert read(WorkCache(), "missing") is None and WorkCache().get("key")


def test_another_users_folder_is_left_alone(folder):
    need(os.getuid() == 0, "root")
    put(cache := WorkCache(), "key", b"data")
    os.chown(folder, 12345, 12345)
    assert cache.get("key") is None and "belongs to another user" in problem(cache)
    with pytest.raises(CannotKeep):
        cache.clear()
    assert len(stored(folder)) == 2


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [
        ("DIR", "{file}/below", "Not a directory. Set HOWDAH_CACHE_DIR"),
        ("DIR", "s3://name:hidden@bucket/cache", "URL holds a password"),
        ("DIR", "unheard-of://cache", "unheard-of"),
        ("DAYS", "a week", "HOWDAH_CACHE_DAYS is a week. Write a number"),
        ("SIZE", "plenty", "HOWDAH_CACHE_SIZE is plenty: write a size"),
        ("KEY", "short", "fewer than 16 characters"),
    ],
)
def test_a_cache_that_cannot_be_used_says_why(variable, value, reason, monkeypatch):
    monkeypatch.setenv(f"HOWDAH_CACHE_{variable}", value.format(file=Path(__file__)))
    cache = WorkCache()
    cache.trim()
    assert cache.get("key") is None
    assert reason in problem(cache) and "hidden" not in problem(cache)


def test_a_small_disk_is_never_filled_and_a_read_only_one_still_serves(folder, tmp_path):
    need(os.getuid() == 0, "root")
    (disk := tmp_path / "disk").mkdir()
    need(not subprocess.call(["mount", "-t", "tmpfs", "-o", "size=10m", "tmpfs", disk]), "a tmpfs")
    try:
        cache = WorkCache(str(disk))
        for number in range(30):
            put(cache, str(number), bytes(100 << 10))
            age(disk / folder.name, 1)
        cache.trim()
        assert [n for n in range(30) if cache.get(str(n))] == list(range(20, 30))
        subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
        assert "Read-only file system" in problem(cache) and read(cache, "29")
        subprocess.run(["mount", "-o", "remount,rw", disk], check=True)
        (disk / "other").write_bytes(bytes(8 << 20))
        assert "its disk is full" in problem(cache)
    finally:
        subprocess.run(["umount", disk], check=True)


def test_the_command_lists_and_clears(folder):
    assert "No work is kept" in howdah("cache", "list").stdout
    for key, label in enumerate(["count", "count", "odd\x1b[2J"]):
        put(WorkCache(), str(key), bytes(1 << 20), label)
    put(WorkCache(secret="an earlier key of this user"), "lost", b"")
    (folder / "notes.txt").touch()
    _, *rows, total = howdah("cache", "list").stdout.splitlines()
    shown = {row.partition(" ago")[2].strip(): row.split()[:2] for row in rows}
    assert shown["count"] == ["2", "2.0"] and "holds 4 entries (3.0 MiB)" in total
    assert set(shown) == {"count", r"'odd\x1b[2J'", "(cannot be reused)"}
    assert "Removed 4 entries" in howdah("cache", "clear").stdout
    assert stored(folder) == [folder / "notes.txt"]
