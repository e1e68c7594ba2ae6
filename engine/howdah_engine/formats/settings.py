"""The properties that decide how input is cut into splits, and the codecs that properties name."""

from howdah_common.conf.settings import Bytes, Limit, Settings, setting

HADOOP_CODECS = {
    "DefaultCodec": "deflate",
    "DeflateCodec": "deflate",
    "GzipCodec": "gzip",
    "BZip2Codec": "bz2",
    "ZStandardCodec": "zstd",
    "SnappyCodec": "snappy",
    "Lz4Codec": "hadoop-lz4",
}


class SplitSettings(Settings):
    max_bytes: Bytes | None = setting(
        "mapreduce.input.fileinputformat.split.maxsize",
        None,
        "The most input that one map reads; also `--split-size`. The default is an eighth of the "
        "input, rounded up to a power of two, but at least 4 MiB and at most a block.",
        gt=0,
    )
    min_bytes: Bytes = setting(
        "mapreduce.input.fileinputformat.split.minsize",
        0,
        "A lower bound on the split size, which wins over the size above.",
    )
    block_bytes: Bytes = setting(
        "dfs.blocksize", 64 << 20, "The size of a block, and the largest default split.", gt=0
    )
    max_splits: Limit = setting(
        "mapreduce.job.max.map",
        100_000,
        "The most maps that one job may have. A job with more is refused before any runs. "
        "-1 means no limit.",
        gt=0,
    )
