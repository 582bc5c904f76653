"""One server's Prometheus metrics."""

from __future__ import annotations

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)


class Metrics:
    """No label holds a project's name: any reader may scrape them."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Histogram(
            "kernelgauge_request_seconds",
            "Time to answer a request.",
            ["method", "route", "status"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.runs = Counter("kernelgauge_runs_stored", "Runs that this server stored.", registry=registry)
        self.results = Counter("kernelgauge_results_stored", "Results that this server stored.", registry=registry)
        self.backlog = Gauge("kernelgauge_backlog", "Work that is due, on all servers.", ["queue"], registry=registry)
