import pytest

from howdah_common.conf.settings import Bytes, Settings, setting
from howdah_common.errors import UsageError
from howdah_common.fs.store_paths import store_path


class Blocks(Settings):
    size_bytes: Bytes = setting("dfs.blocksize", 64, "The size of a block.", gt=0)


def test_old_and_new_names_set_one_value_and_the_last_wins():
    assert Blocks.from_conf({"dfs.blocksize": "1k", "dfs.block.size": "8m"}).size_bytes == 8 << 20
    assert Blocks.from_conf({"size_bytes": "1"}).size_bytes == 64


def test_a_size_too_large_for_a_float_is_a_bad_value():
    with pytest.raises(UsageError, match="write a size"):
        Blocks.from_conf({"dfs.blocksize": "9" * 400})


def test_a_bad_value_names_its_property():
    with pytest.raises(UsageError, match=r"dfs\.blocksize=big: write a size"):
        Blocks.from_conf({"dfs.block.size": "big"})


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("books/", "/user/u/books"),
        ("hdfs://host:9000//a//b/", "/a/b"),
        ("hdfs:///a", "/a"),
        ("hdfs://host", "/"),
        ("../../../../etc", "/etc"),
        ("a:b", "/user/u/a:b"),
    ],
)
def test_store_paths_stay_inside_the_namespace(typed, meant):
    assert store_path(typed, "u", ["host"]) == meant
