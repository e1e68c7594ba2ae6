"""`howdah dashboard`: opens the cluster's dashboard, signed in."""

import os
import sys
import webbrowser
from typing import Annotated

import typer

from howdah.address import require_cluster

EXAMPLES = """\b
Example:
  HOWDAH_CLUSTER=~/howdah howdah dashboard --no-browser
"""


def dashboard(
    browser: Annotated[
        bool, typer.Option(help="Open the link in a browser, as well as printing it.")
    ] = True,
) -> None:
    """Open the cluster's dashboard, signed in."""
    address = require_cluster()
    print(address.dashboard_link(), flush=True)
    # Each link works once, so the browser gets one of its own.
    if browser and not (_has_desktop() and webbrowser.open(address.dashboard_link())):
        print("No browser could be opened here. The link signs one browser in.", file=sys.stderr)


def _has_desktop() -> bool:
    """Without one, a text browser would take over the terminal."""
    return sys.platform == "darwin" or any(
        os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    )
