"""What the desk exports to Prometheus. A route is its pattern, so no label holds an id."""

from prometheus_client import Counter, Gauge, Histogram

from secondread.serving.metrics import SECONDS

REQUESTS = Counter("secondread_desk_requests", "Requests answered.", ["route", "code"])
REQUEST_SECONDS = Histogram(
    "secondread_desk_request_seconds", "Time to answer a request.", ["route"], buckets=SECONDS
)
SIGN_INS = Counter("secondread_desk_sign_ins", "Attempts to sign in.", ["outcome"])
GATEWAY_UP = Gauge("secondread_desk_gateway_up", "Whether the gateway answered the latest probe.")

for _outcome in ("admitted", "refused"):
    SIGN_INS.labels(_outcome)
