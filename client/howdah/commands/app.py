"""The subcommands that take ordinary options, with help and shell completion for all."""

from collections.abc import Mapping
from typing import Annotated

import typer

from howdah.commands import cache, cluster, daemons, dashboard, head, replay, run, shim, trial
from howdah_common import VERSION

EXAMPLES = """\b
Examples:
  howdah run examples:wordcount books/ counts/
  howdah cluster start --dir ~/howdah --nodes 3
  HOWDAH_CLUSTER=~/howdah howdah fs -put books/ /books
"""


def run_app(args: list[str], hadoop_commands: Mapping[str, str]) -> int:
    app = typer.Typer(
        help="Classic Hadoop for Python: a replicated block store and MapReduce, with no JVM.",
        epilog=EXAMPLES,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    app.command("run", epilog=run.EXAMPLES)(run.run)
    app.command("jar", hidden=True, epilog=run.EXAMPLES)(run.run)
    app.command("try", epilog=trial.EXAMPLES)(trial.try_job)
    app.command("head", epilog=head.EXAMPLES)(head.head)
    app.command("replay", epilog=replay.EXAMPLES)(replay.replay)
    app.command("dashboard", epilog=dashboard.EXAMPLES)(dashboard.dashboard)
    app.command("shim", epilog=shim.EXAMPLES)(shim.shim)
    for name, description in hadoop_commands.items():
        app.command(name, help=description)(_listed_only)
    app.add_typer(cluster.app, name="cluster")
    app.add_typer(cache.app, name="cache")
    app.add_typer(daemons.app)
    try:
        app(args, prog_name="howdah")
    except SystemExit as end:
        if not isinstance(end.code, int | None):
            raise
        return end.code or 0
    return 0


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"howdah {VERSION}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def _listed_only() -> None:
    """Hadoop's commands are here for help and completion. They are run before typer is loaded."""
