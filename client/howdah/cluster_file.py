"""`cluster.json`: how to reach a lasting cluster on this machine, and which processes it is."""

import json
from pathlib import Path
from typing import Self

from howdah_common.conf.properties import Conf
from howdah_common.errors import StorageError, UsageError
from howdah_common.fs.durable import write_durably
from howdah_common.fs.os_errors import translating
from howdah_common.messages import Message

FILE_NAME = "cluster.json"
FORMAT_VERSION = 1


class DaemonEntry(Message):
    role: str
    node: str
    pid: int
    url: str
    dir: str


class ClusterFile(Message):
    version: int = FORMAT_VERSION
    url: str
    webhdfs: str
    token: str | None
    ca_file: str | None = None
    conf: Conf = {}
    daemons: list[DaemonEntry]

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / FILE_NAME
        if not path.is_file():
            raise UsageError(
                f"{folder} holds no cluster (it has no {FILE_NAME}). Start one with "
                f"`howdah cluster start --dir {folder}`."
            )
        with translating(path):
            text = path.read_bytes()
        try:
            cluster = cls.check(json.loads(text))
        except ValueError as error:
            raise StorageError(f"{path} is damaged: {error}") from None
        if cluster.version > FORMAT_VERSION:
            raise StorageError(f"{path} was written by a newer howdah. Upgrade howdah.")
        return cluster

    def write(self, folder: Path) -> None:
        write_durably(folder / FILE_NAME, (json.dumps(self.model_dump(), indent=2) + "\n").encode())
