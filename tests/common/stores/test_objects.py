"""Object stores as file systems: S3 on a real server, and another kind through fsspec."""

import io
import random
import secrets

import pytest

from howdah_common.errors import FileChanged, NotAFolder, PathExists, PathNotFound
from howdah_common.fs.globs import glob
from howdah_common.stores.uploading import PART_BYTES, Upload

ODD_NAMES = ["a b+c", "what?x=1", "#1", "100%", "%2F", "[x]", "naïve", "a&b<c>"]


@pytest.fixture(params=["s3", "memory"])
def top(request):
    if request.param == "s3":
        return request.getfixturevalue("s3").url
    return f"memory://lake/{secrets.token_hex(4)}"


def test_names_stay_as_they_are_and_folders_follow_from_them(fs, top):
    store = fs.of(top)
    for name in ODD_NAMES:
        with fs.create(f"{top}/in/{name}") as file:
            file.write(name.encode())
    store.put(f"{top}/in-other", b"x")
    store.mark_folder(f"{top}/empty")
    children = fs.children(f"{top}/in")
    assert [child.name for child in children] == sorted(ODD_NAMES)
    for child in children:
        assert fs.status(child.path) == child
        assert fs.open(child.path, child.version).read() == child.name.encode()
    assert [(child.name, child.is_folder) for child in fs.children(top)] == [
        ("empty", True),
        ("in", True),
        ("in-other", False),
    ]
    assert fs.children(f"{top}/empty") == []
    assert [match.name for match in glob(fs, f"{top}/i[n]/{{#,1}}*")] == ["#1", "100%"]
    with pytest.raises(NotAFolder):
        fs.children(f"{top}/in-other")
    fs.delete(f"{top}/in")
    assert [file.place for file in fs.list_files(top)] == ["in-other"]


def test_writes_and_reads_are_conditional(fs, top):
    store, path = fs.of(top), f"{top}/lock"
    first = store.put(path, b"one", new=True)
    with pytest.raises(PathExists):
        store.put(path, b"two", new=True)
    with pytest.raises(PathExists), fs.create(path) as file:
        file.write(b"two")
    second = store.put(path, b"three", version=first)
    with pytest.raises(FileChanged):
        store.put(path, b"four", version=first)
    with pytest.raises(FileChanged):
        fs.open(path, first).read()
    data, stored = store.get(path)
    assert (data, stored.version) == (b"three", second)
    store.copy(path, f"{top}/copy")
    store.delete_versions({path: second})
    with pytest.raises(PathNotFound):
        store.get(path)
    with pytest.raises(FileChanged):
        store.put(path, b"five", version=second)
    assert fs.open(f"{top}/copy").read() == b"three"


def test_a_large_object_appears_whole_and_reads_from_anywhere(fs, top):
    chance = random.Random(1)
    data = chance.randbytes(2 * PART_BYTES + 5)
    with pytest.raises(KeyError), fs.create(f"{top}/big") as file:
        file.write(data)
        raise KeyError
    assert not fs.find(f"{top}/big")
    with fs.create(f"{top}/big") as file:
        file.write(data[:7])
        file.write(data[7:])
    with fs.open(f"{top}/big") as file:
        assert b"".join(iter(lambda: file.read(300_000), b"")) == data
        for _ in range(20):
            offset, size = chance.randrange(len(data)), chance.choice([1, 9000, 3_000_000])
            file.seek(offset - len(data), io.SEEK_END)
            assert file.read(size) == data[offset : offset + size]


def test_an_upload_stays_open_until_it_is_completed_or_aborted(fs, s3):
    store = fs.of(s3.url)
    kept, dropped = Upload(store, f"{s3.url}/kept", "ours"), Upload(store, f"{s3.url}/dropped")
    for upload in (kept, dropped):
        with upload:
            upload.write(bytes(PART_BYTES + 1))
    assert s3.names() == []
    found = {upload.path: upload.upload_id for upload in store.uploads(s3.url)}
    assert found == {upload.path: upload.upload_id for upload in (kept, dropped)}
    assert store.uploaded_parts(kept.path, kept.upload_id) == [PART_BYTES, 1]
    store.complete_upload(kept.path, kept.upload_id, kept.etags, new=True)
    for _ in range(2):
        store.abort_upload(dropped.path, dropped.upload_id)
    assert (s3.names(), s3.open_uploads()) == (["kept"], [])
    assert store.head(kept.path).tag == "ours"
    with pytest.raises(PathNotFound):
        store.complete_upload(dropped.path, dropped.upload_id, dropped.etags)
