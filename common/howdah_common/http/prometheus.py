"""A daemon's metrics as Prometheus text."""

from collections.abc import Iterable

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import Metric as Family
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector
from starlette.responses import Response

from howdah_common.metrics import Metric


class _Snapshot(Collector):
    def __init__(self, role: str, metrics: Iterable[Metric]) -> None:
        self._families: dict[str, Family] = {}
        for metric in metrics:
            name = f"howdah_{role}_{metric.name}"
            kind = "counter" if name.endswith("_total") else "gauge"
            family = Family(name.removesuffix("_total"), metric.help, kind)
            self._families.setdefault(name, family).add_sample(
                name, dict(metric.labels), metric.value
            )

    def collect(self) -> Iterable[Family]:
        return self._families.values()


def metrics_reply(role: str, metrics: Iterable[Metric]) -> Response:
    registry = CollectorRegistry()
    registry.register(_Snapshot(role, metrics))
    ProcessCollector(registry=registry)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
