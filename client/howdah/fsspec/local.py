"""The `cluster.fs` of an embedded cluster."""

from typing import Any

from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import stringify_path

from howdah.paths import locate
from howdah_common.fs.store_paths import SCHEME


class EmbeddedFileSystem(LocalFileSystem):  # type: ignore[misc]
    """fsspec's own would take another machine's URL for a path below the current folder."""

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        text = stringify_path(path)
        if SCHEME.match(text) and not text.startswith(("file:///", "local://")):
            text = locate(text, "", has_store=False).path
        return super()._strip_protocol(text)
