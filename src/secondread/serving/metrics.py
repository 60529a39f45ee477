"""What every service exports to Prometheus."""

from collections.abc import Iterable
from typing import Any

from prometheus_client import Counter, Gauge, Histogram

SECONDS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 180, 600, 1800, 3600, 14400)

CALLS = Counter("secondread_calls", "Calls answered.", ["service", "method", "code"])
CALL_SECONDS = Histogram(
    "secondread_call_seconds", "Time to answer a call.", ["service", "method"], buckets=SECONDS
)
IN_FLIGHT = Gauge("secondread_calls_in_flight", "Calls running or waiting.", ["service"])
MEGAPIXELS = Counter("secondread_megapixels", "Megapixels done, at 0.5 µm each.", ["service"])
NUCLEI = Counter("secondread_nuclei", "Nuclei outlined and measured.", ["service"])
SLIDE_FETCHED = Gauge("secondread_slide_fetched_bytes", "Fetched from S3 by range, since start-up.")
STORE_UP = Gauge("secondread_store_up", "Whether the store answered the latest probe.")
CERTIFICATE_EXPIRY = Gauge(
    "secondread_certificate_expiry_timestamp_seconds", "When a certificate ends.", ["certificate"]
)


def start_at_zero(service: str, methods: Iterable[str]) -> None:
    """A rate misses a series's first step unless the series was there before it."""
    for metric in (IN_FLIGHT, MEGAPIXELS, NUCLEI):
        metric.labels(service)
    for method in methods:
        CALLS.labels(service, method, "OK")


def count_work(service: str, method: str, request: Any, response: Any) -> None:
    if method == "SegmentTiles":
        pixels = sum(done.tile.width_px * done.tile.height_px for done in response.tiles)
        MEGAPIXELS.labels(service).inc(pixels / 1e6)
        NUCLEI.labels(service).inc(sum(done.nuclei for done in response.tiles))
    elif method == "Encode":
        MEGAPIXELS.labels(service).inc(sum(r.area_um2 for r in request.regions) / 0.5**2 / 1e6)
