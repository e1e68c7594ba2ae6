"""What a daemon measures about itself."""

from collections.abc import Mapping
from typing import NamedTuple


class Metric(NamedTuple):
    """One sample for `/metrics`. A name that ends in `_total` is a counter, any other a gauge."""

    name: str
    help: str
    value: float
    labels: Mapping[str, str] = {}
