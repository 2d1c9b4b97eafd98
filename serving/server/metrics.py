"""What the server tells Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

PATH = "/monitoring/prometheus/metrics"


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.requests = Counter(
            "cutline_requests", "Predictions by outcome", ["status"], registry=self.registry
        )
        self.seconds = Histogram(
            "cutline_request_seconds",
            "Time to answer a prediction",
            buckets=(0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100),
            registry=self.registry,
        )
        self.batch_size = Histogram(
            "cutline_batch_videos",
            "Videos in each computed batch",
            buckets=(1, 2, 4, 8, 16, 32, 64),
            registry=self.registry,
        )
        self.queued = Gauge("cutline_queued_videos", "Videos waiting", registry=self.registry)
        self.version = Gauge("cutline_version", "The newest version served", registry=self.registry)
