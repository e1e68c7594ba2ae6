import pytest

from howdah_common.errors import UsageError
from howdah_common.fs.urls import common_folder, normal_url, parent


@pytest.mark.parametrize(
    ("typed", "normal"),
    [
        ("s3a://lake/raw/", "s3://lake/raw"),
        ("S3N://lake//raw/./a/../b", "s3://lake/raw/b"),
        ("s3://lake/../..", "s3://lake"),
        ("s3://lake/a b/c?d#e%20", "s3://lake/a b/c?d#e%20"),
        ("s3://lake/key=1/at=10:30/ada@example.org", "s3://lake/key=1/at=10:30/ada@example.org"),
        ("abfs://box@acme.dfs.core.windows.net/a", "abfs://box@acme.dfs.core.windows.net/a"),
        ("sftp://ada@host:22/in/ada@example.org", "sftp://ada@host:22/in/ada@example.org"),
        ("zip://a/*.txt::s3://lake/all.zip", "zip://::s3%3A%2F%2Flake%2Fall.zip/a/*.txt"),
        ("file:///", "file:///"),
    ],
)
def test_a_url_has_one_spelling(typed, normal):
    assert normal_url(typed) == normal == normal_url(normal)


@pytest.mark.parametrize(
    "typed",
    [
        "s3a://KEY:hunter2@lake/raw",
        "s3n://KEY:hunter2/with+slash@lake/raw",
        "s3n://KEY:123/hunter2@lake/raw",
        "ftp://ada:hunter2@host:21/a",
        "https://hunter2@host/a",
        "https://host/a?X-Amz-Date=1&X-Amz-Signature=hunter2",
        "abfs://box/a?sv=1&sig=hunter2",
        "zip://a::ftp://ada:hunter2@host/a.zip",
    ],
)
def test_a_credential_in_a_url_is_refused_and_not_repeated(typed):
    with pytest.raises(UsageError, match="standard settings") as caught:
        normal_url(typed)
    assert "hunter2" not in str(caught.value)


def test_no_path_leads_above_its_root():
    paths = ["s3://lake/a/b", "s3://lake/a", "s3://lake", "file:///a", "/a", "/"]
    expected = ["s3://lake/a", "s3://lake", "s3://lake", "file:///", "/", "/"]
    assert list(map(parent, paths)) == expected
    assert common_folder("s3://lake/a/*", "s3://lake/a/b/c") == "s3://lake/a"
    assert common_folder("s3://lake", "s3://lake/a") == "s3://lake"
