"""The service's figures, for Prometheus. None holds anything that a request supplied."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from setsc.files.write.predictions import Predictions
from setsc.workflows.serve import Service

_PATHS = ("/", "/classify", "/v1/systemone", "/health", "/metrics", "/openapi.json")


class Metrics:
    def __init__(self, service: Service) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "setsc_requests", "Requests answered", ["path", "status"], registry=registry
        )
        self._seconds = Histogram(
            "setsc_request_seconds", "Time to answer", ["path"], registry=registry
        )
        self._documents = Counter(
            "setsc_documents", "Documents decided with the served labels", registry=registry
        )
        self._given = Counter(
            "setsc_labels_given", "Those of them that got each label", ["label"], registry=registry
        )
        for name in service.own.recipe.output_names if service.own else ():
            self._given.labels(name)
        waiting = Gauge("setsc_waiting_texts", "Texts in the queue", registry=registry)
        waiting.set_function(lambda: service.waiting)

    def answered(self, path: str, status: int, seconds: float) -> None:
        path = path if path in _PATHS else "other"
        self._requests.labels(path, status).inc()
        self._seconds.labels(path).observe(seconds)

    def decided(self, predictions: Predictions) -> None:
        self._documents.inc(len(predictions.chosen))
        for name, count in zip(predictions.names, predictions.chosen.sum(axis=0), strict=True):
            self._given.labels(name).inc(count)
        if predictions.otherwise:
            self._given.labels(predictions.otherwise).inc(predictions.gets_no_label.sum())
