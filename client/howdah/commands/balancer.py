"""`howdah balancer`: moves blocks from full DataNodes to empty ones."""

import time

from howdah.hadoop_cli.tool import hadoop_command, open_store, print_warning
from howdah_common.conf.properties import Conf
from howdah_common.errors import UsageError
from howdah_common.sizes import format_size

DEFAULT_THRESHOLD = "10"
LINE_EVERY_S = 3.0

HELP = f"""\
Usage: howdah balancer [-threshold PERCENT]

Move blocks until the used share of each DataNode is within PERCENT (default {DEFAULT_THRESHOLD}) of
the cluster's. The store stays in use meanwhile, and it is safe to stop at any time. The exit status
is 0 once it is balanced, and 1 if no block can be moved.

  howdah balancer -threshold 5"""


@hadoop_command("balancer", HELP)
def main(conf: Conf, words: list[str]) -> int:
    threshold_percent = _threshold(words or ["-threshold", DEFAULT_THRESHOLD])
    next_line_at, left_bytes = 0.0, 0
    with open_store(conf, print_warning) as store:
        for latest in store.balance(threshold_percent):
            left_bytes = latest.left_bytes
            if latest.moving_bytes and time.monotonic() >= next_line_at:
                next_line_at = time.monotonic() + LINE_EVERY_S
                moving = format_size(latest.moving_bytes)
                print(
                    f"Left to move: {format_size(left_bytes)}. Being moved: {moving}.", flush=True
                )
    if left_bytes:
        print(f"No block can be moved, with {format_size(left_bytes)} left. Raise -threshold.")
        return 1
    print("The cluster is balanced.")
    return 0


def _threshold(words: list[str]) -> float:
    try:
        flag, text = words
        if flag == "-threshold" and 0 < float(text) <= 100:
            return float(text)
    except ValueError:
        pass
    raise UsageError(f"Expected -threshold with a percentage above 0, not {' '.join(words)}")
