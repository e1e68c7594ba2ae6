"""`datanode.json`: who a DataNode is, whatever its address, and whose blocks it holds."""

import json
import secrets
from pathlib import Path
from typing import Self

from howdah_blockstore.client_protocol import Label, Mark
from howdah_common.errors import StorageError
from howdah_common.fs.durable import write_durably
from howdah_common.fs.os_errors import translating
from howdah_common.messages import Message

FILE_NAME = "datanode.json"
FORMAT_VERSION = 1  # Of the whole folder.


class Identity(Message):
    version: int = FORMAT_VERSION
    id: Label
    cluster_id: str | None = None
    mark: Mark | None = None

    @classmethod
    def of_folder(cls, folder: Path) -> Self:
        """The identity stored there, or a new one."""
        path = folder / FILE_NAME
        if not path.exists():
            identity = cls(id=secrets.token_hex(8))
            identity.write(folder)
            return identity
        with translating(path):
            text = path.read_bytes()
        try:
            identity = cls.check(json.loads(text))
        except ValueError as error:
            raise StorageError(
                f"{path} is damaged ({error}). Remove that file: the DataNode then joins under a "
                "new id, with all its replicas."
            ) from None
        if identity.version > FORMAT_VERSION:
            raise StorageError(f"{folder} was written by a newer howdah. Upgrade howdah.")
        return identity

    def write(self, folder: Path) -> None:
        write_durably(folder / FILE_NAME, (json.dumps(self.model_dump()) + "\n").encode())
