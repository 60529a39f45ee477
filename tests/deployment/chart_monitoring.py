"""What the chart's dashboards and alerts ask of Prometheus."""

import json
import math
import re
import time

import yaml

from deploy.prometheus import JOB, MONITORING


def dashboard_queries(board):
    return [
        target["expr"].replace("$job", JOB).replace("$__rate_interval", "10m")
        for panel in json.loads(board)["panels"]
        for target in panel["targets"]
    ]


def metrics_in(expressions):
    return set(re.findall(r"(?<!:)\bsecondread_\w+", " ".join(expressions)))


def alerts_metrics():
    (group,) = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
    return metrics_in(rule["expr"] for rule in group["rules"])


def without_data(prometheus, queries, patience_s=30):
    def has_data(query):
        return any(math.isfinite(float(series["value"][1])) for series in prometheus.query(query))

    deadline = time.monotonic() + patience_s
    while (queries := [q for q in queries if not has_data(q)]) and time.monotonic() < deadline:
        time.sleep(1)
    return queries
