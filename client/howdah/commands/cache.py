"""`howdah cache`: shows and removes the finished work that this user's runs have kept."""

import time
from collections import defaultdict
from typing import TYPE_CHECKING

import typer

from howdah_common.durations import format_duration
from howdah_common.sizes import format_size

if TYPE_CHECKING:
    from howdah_common.kept.cache import Holding

UNUSABLE = "(cannot be reused)"

EXAMPLES = """\b
Examples:
  howdah cache list
  howdah cache clear
"""

app = typer.Typer(
    help="Show or remove the finished work that runs kept.", epilog=EXAMPLES, no_args_is_help=True
)


@app.command("list")
def list_work() -> None:
    """Show what is kept in HOWDAH_CACHE_DIR, job by job."""
    from howdah_common.kept.cache import WorkCache

    cache = WorkCache()
    contents = cache.contents()
    by_job: defaultdict[str, list[Holding]] = defaultdict(list)
    for label, held in reversed(contents):
        by_job[UNUSABLE if label is None else label].append(held)
    if not by_job:
        print(f"No work is kept in {cache.location}.")
        return
    print(f"{'ENTRIES':>8}  {'SIZE':>10}  {'LAST USED':<16}  JOB")
    for label, holdings in by_job.items():
        size = format_size(sum(held.size_bytes for held in holdings))
        age = format_duration(1000 * max(1.0, time.time() - holdings[0].used_s))
        name = label if label.isprintable() else ascii(label)
        print(f"{len(holdings):>8,}  {size:>10}  {f'{age} ago':<16}  {name}")
    total = _total([held for _, held in contents])
    print(f"{cache.location} holds {total}. Each stays for up to {cache.days:g} d after its use.")


@app.command()
def clear() -> None:
    """Remove all work that is kept in HOWDAH_CACHE_DIR. Outputs and libraries stay."""
    from howdah_common.kept.cache import WorkCache

    cache = WorkCache()
    print(f"Removed {_total(cache.clear())} from {cache.location}.")


def _total(holdings: "list[Holding]") -> str:
    size = format_size(sum(held.size_bytes for held in holdings))
    return f"{len(holdings):,} {'entry' if len(holdings) == 1 else 'entries'} ({size})"
