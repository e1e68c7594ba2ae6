"""`howdah namenode`, `datanode` and the others: daemons in the foreground."""

from pathlib import Path
from typing import Annotated, Any

import typer

from howdah_common.conf.properties import normalize, split_assignment

EXAMPLES = """\b
Examples, with the same HOWDAH_TOKEN on every machine:
  howdah namenode --dir /data/namenode --host 0.0.0.0
  howdah jobtracker --dir /data/jobtracker --host 0.0.0.0 --namenode http://master:50070
  howdah worker --dir /data/worker --host 0.0.0.0 --jobtracker http://master:50030

\b
For TLS:
  -D howdah.tls.certificate=node.pem -D howdah.tls.key=node.key -D howdah.tls.ca=ca.pem
"""
LOOPBACK = "127.0.0.1"
DEFAULT_RACK = "/default-rack"

app = typer.Typer()


def _option(name: str, metavar: str, description: str, **more: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=description, **more)


Folder = Annotated[Path, _option("--dir", "D", "Where it keeps its state.")]
Host = Annotated[str, _option("--host", "ADDRESS", "Where it listens. 0.0.0.0 is everywhere.")]
Port = Annotated[int | None, _option("--port", "N", "By default, Hadoop's.", min=0, max=65535)]
Advertise = Annotated[
    str | None, _option("--advertise", "HOST", "The host name or URL at which others reach it.")
]
Properties = Annotated[list[str] | None, _option("-D", "NAME=VALUE", "A setting.")]
NoAuth = Annotated[bool, typer.Option("--no-auth", help="Ask for no token. Only on loopback.")]
TokenFile = Annotated[
    Path | None,
    _option(
        "--token-file",
        "FILE",
        "Holds the cluster's token, which is otherwise HOWDAH_TOKEN.",
        envvar="HOWDAH_TOKEN_FILE",
    ),
]
NameNode = Annotated[str | None, _option("--namenode", "URL", "The NameNode's URL.")]
JobTracker = Annotated[
    str | None,
    _option("--jobtracker", "URL", "The cluster's URL. By default, HOWDAH_CLUSTER."),
]
Node = Annotated[
    str | None,
    _option("--node", "NAME", "The node's name. By default, its host name at its first start."),
]
Rack = Annotated[str, _option("--rack", "NAME", "The node's rack.")]


@app.command(epilog=EXAMPLES)
def namenode(
    context: typer.Context,
    folder: Folder,
    host: Host = LOOPBACK,
    port: Port = None,
    advertise: Advertise = None,
    checkpoint: Annotated[
        Path | None,
        _option("--import-checkpoint", "PATH", "First restore a secondary's folder or checkpoint."),
    ] = None,
    token_file: TokenFile = None,
    no_auth: NoAuth = False,
    properties: Properties = None,
) -> None:
    """Run the NameNode, which knows every file and where its blocks are."""
    _run(**locals())


@app.command(epilog=EXAMPLES)
def jobtracker(
    context: typer.Context,
    folder: Folder,
    namenode: NameNode = None,
    host: Host = LOOPBACK,
    port: Port = None,
    advertise: Advertise = None,
    token_file: TokenFile = None,
    no_auth: NoAuth = False,
    properties: Properties = None,
) -> None:
    """Run the JobTracker, which schedules jobs and serves the dashboard."""
    _run(**locals())


def _joining(
    context: typer.Context,
    folder: Folder,
    jobtracker: JobTracker = None,
    namenode: NameNode = None,
    host: Host = LOOPBACK,
    port: Port = None,
    advertise: Advertise = None,
    node: Node = None,
    rack: Rack = DEFAULT_RACK,
    token_file: TokenFile = None,
    no_auth: NoAuth = False,
    properties: Properties = None,
) -> None:
    _run(**locals())


for _name, _description in {
    "worker": "Join a cluster: run a DataNode and a TaskTracker (on --port and the next) together.",
    "datanode": "Run a DataNode, which stores blocks.",
    "tasktracker": "Run a TaskTracker, which runs maps and reduces.",
    "secondarynamenode": "Run a secondary NameNode, which keeps copies of the namespace.",
}.items():
    app.command(_name, help=_description, epilog=EXAMPLES)(_joining)


def _run(context: typer.Context, properties: list[str] | None, **options: Any) -> None:
    """Each command passes on all its parameters, which are named as the fields of `Options`."""
    from howdah.launch.foreground import Options, run_in_foreground

    conf = normalize(map(split_assignment, properties or []))
    run_in_foreground(str(context.info_name), Options(conf=conf, **options))
