"""An evaluation's report."""

import json
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from secondread.v1.classifier_pb2 import SelectionCurve
from secondread.v1.jobs_pb2 import Evaluation
from secondread_gateway.pipeline.run import Run


def write_evaluation_report(
    run: Run,
    evaluation: Evaluation,
    classes: Sequence[str],
    metrics: Mapping[str, Any],
    curves: Mapping[str, Sequence[SelectionCurve]],
) -> None:
    page = f"<!doctype html><meta charset=utf-8><pre>{escape(json.dumps(metrics, indent=1))}</pre>"
    run.write("report.html", page.encode())
