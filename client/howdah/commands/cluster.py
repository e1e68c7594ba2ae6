"""`howdah cluster`: a lasting cluster on this machine."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from howdah.address import require_cluster
from howdah_common.conf.properties import split_assignment
from howdah_common.errors import UsageError
from howdah_common.startup import loading

START_EXAMPLES = """\b
Examples:
  howdah cluster start --dir ~/howdah --nodes 3
  howdah cluster start --dir ~/howdah -D dfs.blocksize=8m -D dfs.replication=2
"""

app = typer.Typer(help="Start, stop or check a cluster on this machine.", no_args_is_help=True)

Folder = Annotated[
    Path | None,
    typer.Option("--dir", help="The cluster's folder. By default, HOWDAH_CLUSTER's.", metavar="D"),
]


@app.command(epilog=START_EXAMPLES)
def start(
    folder: Folder = None,
    nodes: Annotated[
        int | None,
        typer.Option(help="How many nodes it has. A new cluster gets one.", metavar="N"),
    ] = None,
    auth: Annotated[
        bool | None,
        typer.Option(
            "--auth/--no-auth",
            help="Without a token, every user of this machine can read its files and run code.",
            show_default=False,
        ),
    ] = None,
    properties: Annotated[
        list[str] | None,
        typer.Option("-D", help="A setting, kept for later starts.", metavar="NAME=VALUE"),
    ] = None,
    checkpoint: Annotated[
        Path | None,
        typer.Option(
            "--import-checkpoint",
            help="First restore the NameNode from a secondary's folder or checkpoint.",
            metavar="PATH",
        ),
    ] = None,
) -> None:
    """Make a cluster, or start those of its daemons that are down."""
    with loading():
        from howdah.launch.lasting import restore_namenode, start_cluster

    folder = _chosen(folder)
    conf = dict(map(split_assignment, properties or []))
    if checkpoint:
        print(f"Restored {restore_namenode(folder, checkpoint)}.")
    cluster = start_cluster(
        folder, nodes, conf, auth, on_notice=lambda notice: print(notice, file=sys.stderr)
    )
    count = sum(daemon.role == "datanode" for daemon in cluster.daemons)
    print(f"The cluster is running, with {count} node{'s' * (count > 1)}.")
    print(f"  Dashboard  {require_cluster(folder).dashboard_link()}")
    print(f"  WebHDFS    {cluster.webhdfs}")
    print(f"  Token      {f'in {folder}/cluster.json' if cluster.token else 'none (--no-auth)'}")
    print(f"  Logs       {folder / 'logs'}")
    print(f"To use it: export HOWDAH_CLUSTER={shlex.quote(str(folder))}")


@app.command()
def stop(folder: Folder = None) -> None:
    """Stop all daemons. Files stay, and running jobs go on at the next start."""
    with loading():
        from howdah.launch.lasting import stop_cluster

    was_running = stop_cluster(_chosen(folder))
    print("The cluster has stopped." if was_running else "The cluster was not running.")


@app.command()
def status(folder: Folder = None) -> None:
    """List the daemons. Exits with 1 unless all of them answer."""
    with loading():
        from howdah.launch.lasting import cluster_states

    folder = _chosen(folder)
    states = cluster_states(folder)
    row = "{:<18} {:<7} {:<14} {:>8}  {}".format
    print(row("DAEMON", "NODE", "STATE", "PID", "URL"))
    for state in states:
        word = "running" if state.is_answering else "not answering" if state.pid else "down"
        print(row(state.member.role, state.member.node, word, state.pid or "-", state.url))
    if not all(state.pid for state in states):
        print(f"To start what is down: howdah cluster start --dir {shlex.quote(str(folder))}")
    if not all(state.is_answering for state in states):
        raise typer.Exit(1)


def _chosen(folder: Path | None) -> Path:
    named = os.environ.get("HOWDAH_CLUSTER", "")
    if not folder and (not named or "://" in named):
        raise UsageError("Name the cluster's folder with --dir.")
    return Path(folder or named).expanduser().absolute()
