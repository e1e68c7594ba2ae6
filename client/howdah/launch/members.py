"""The daemons of a lasting cluster, and where each lives in the cluster's folder.

Paths follow from that folder alone, so a moved or copied cluster never acts on the original.
"""

from dataclasses import dataclass
from pathlib import Path

from howdah.cluster_file import ClusterFile
from howdah_common.fs.folder_lock import holder_pid

MASTER_NODE = "master"
MASTER_ROLES = ("namenode", "secondarynamenode", "jobtracker")
WORKER_ROLES = ("datanode", "tasktracker")


@dataclass(frozen=True)
class Member:
    cluster_folder: Path
    role: str
    node: str

    @property
    def is_master(self) -> bool:
        return self.role in MASTER_ROLES

    @property
    def name(self) -> str:
        return self.role if self.is_master else f"{self.role}-{self.node}"

    @property
    def folder(self) -> Path:
        return self.cluster_folder / ("" if self.is_master else self.node) / self.role

    @property
    def log_file(self) -> Path:
        return self.cluster_folder / "logs" / f"{self.name}.log"

    def pid(self) -> int | None:
        """Return None if the daemon is down."""
        return holder_pid(self.folder)


def members_of(folder: Path, nodes: int) -> list[Member]:
    masters = [Member(folder, role, MASTER_NODE) for role in MASTER_ROLES]
    return masters + [
        Member(folder, role, f"node{number}")
        for number in range(1, nodes + 1)
        for role in WORKER_ROLES
    ]


def urls_in(folder: Path, cluster: ClusterFile) -> dict[Member, str]:
    return {Member(folder, entry.role, entry.node): entry.url for entry in cluster.daemons}
