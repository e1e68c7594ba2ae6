"""Slurm with the nodes n1 and n2, from Debian's packages. It needs none of their services."""

import os
import shutil
import socket
from contextlib import contextmanager

from tests.needs import need
from tests.outside.network import ADDRESS
from tests.outside.nodes import new_system

CONF = """
ClusterName=tests
SlurmctldHost={host}({address})
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=2000
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=DEFAULT CPUs={cores} RealMemory=8000
NodeName=n1 NodeAddr={address} NodeHostname={host} Port=6821
NodeName=n2 NodeAddr={address} NodeHostname={host} Port=6822
PartitionName=main Nodes=n1,n2 Default=YES LLN=YES
PartitionName=closed Nodes=n1,n2 State=DOWN
"""


@contextmanager
def slurm(cores=2):
    need(all(map(shutil.which, ["slurmctld", "slurmd", "sbatch", "munged"])), "Slurm and MUNGE")
    with new_system() as system:
        folder, host = system.folder, socket.gethostname().partition(".")[0]
        conf = folder / "slurm.conf"
        conf.write_text(CONF.format(folder=folder, host=host, address=ADDRESS, cores=cores))
        system.on, system.variables = "slurm", {"SLURM_CONF": str(conf)}
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed", "log")]
        system.start("munged", "munged", "-F", "--force", f"--socket={folder}/munge.socket", *files)
        system.await_((folder / "munge.socket").exists)
        system.start("slurmctld", "slurmctld", "-D")
        for node in ("n1", "n2"):
            system.start(node, "slurmd", "-D", "-N", node, is_node=True)
        listing = ("sinfo", "--noheader", "--Node", "--partition=main", "--format=%t")
        system.await_(lambda: system.call(*listing).split() == ["idle", "idle"])
        yield system
