"""The block store as an fsspec file system, for pandas, Arrow, DuckDB and the like."""

from howdah.fsspec.filesystem import HowdahFileSystem

__all__ = ["HowdahFileSystem"]
