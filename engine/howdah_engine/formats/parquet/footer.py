"""Where a Parquet file's reader looks first. This module loads no Arrow."""

from howdah_common.fs.filesystem import Span

FOOTER_BYTES = 64 << 10  # What Arrow reads, in the hope that it holds the whole footer.


def footer_span(path: str, version: str, size_bytes: int) -> Span:
    return Span(path, version, max(0, size_bytes - FOOTER_BYTES), size_bytes)
