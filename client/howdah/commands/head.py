"""`howdah head`: prints the first records of a file or a folder."""

import sys
from itertools import islice
from typing import Annotated

import typer

from howdah_common.errors import PathNotFound, UsageError
from howdah_common.users import current_user

EXAMPLES = """\b
Examples:
  howdah head counts/
  howdah head -n 3 s3://lake/visits/
"""


def head(
    path: Annotated[str, typer.Argument(help="A file, a folder or a glob, as a job takes it.")],
    count: Annotated[int, typer.Option("-n", min=0, help="How many records to print.")] = 10,
    unpickle: Annotated[
        bool, typer.Option("--unpickle", help="Read Pairs files, which can run any code.")
    ] = False,
) -> None:
    """Print the first records of a file or a folder, in whichever format it is."""
    from howdah.address import find_cluster
    from howdah.paths import locate
    from howdah.session.report import printable
    from howdah.session.tables import text_table
    from howdah.store.names import cluster_names
    from howdah_blockstore.mount import mount
    from howdah_common.http.access import Access
    from howdah_engine.formats import Orc, Pairs
    from howdah_engine.formats.detection import format_of, format_of_table
    from howdah_engine.formats.orc.watched import WatchedOrc
    from howdah_engine.formats.rows import as_rows, gives_lines
    from howdah_engine.plan.listing import list_inputs
    from howdah_engine.plan.splits import read_records

    address, user = find_cluster(), current_user()
    namenode = address.info.namenode if address else None
    names, access = (cluster_names(address, {}), address.access) if address else ((), Access(""))
    place = locate(path, user, bool(namenode), names, urls=True)
    fs = mount(None if place.is_local else namenode, access, user)
    if not (format := format_of_table(fs, place.path)):
        try:
            [listing] = list_inputs(fs, [place.path])
        except PathNotFound as error:
            raise UsageError(str(error)) from None
        for warning in listing.warnings:
            print(printable(warning), file=sys.stderr)
        if not (first := next((file for file in listing.files if file.size_bytes), None)):
            return
        format = format_of(fs, first)
        if isinstance(format, Orc):
            format = WatchedOrc()
        if isinstance(format, Pairs) and not unpickle:
            raise UsageError(
                f"{printable(first.path)} is a Pairs file, which holds pickles, and reading those "
                "can run any code. If you trust whoever wrote it, pass --unpickle."
            )
    records = list(islice(read_records(fs, place.path, format), count))
    table = text_table(as_rows(records, format), is_aligned=sys.stdout.isatty())
    for line in map(printable, records) if gives_lines(format) else table:
        print(line)
