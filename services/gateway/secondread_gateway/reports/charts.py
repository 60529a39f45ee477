"""The evaluation's line charts, laid out for templates/figures.svg to draw."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from secondread.v1.classifier_pb2 import SelectionCurve

Summaries = Mapping[str, Mapping[str, Any]]
"""One level of metrics.json, by method."""

SIDE = 240
"""Of the square that a chart's lines lie in."""

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#000000", "#cc79a7")  # Okabe and Ito's.
_DASHES = ("", "7 3", "2 3", "9 3 2 3")
_MOST_TICKS = 6


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Sequence[float] = (0, 0.25, 0.5, 0.75, 1)
    logarithmic: bool = False

    def place(self, value: float) -> float:
        """From 0 at the first tick to `SIDE` at the last."""
        scale = math.log if self.logarithmic else float
        low, high = scale(self.ticks[0]), scale(self.ticks[-1])
        return round(SIDE * ((scale(value) - low) / (high - low) if high > low else 0.5), 1)


@dataclass(frozen=True)
class Line:
    """Each `style` has its own colour and dashes together. `marks` are points to ring."""

    name: str
    style: int
    points: Sequence[tuple[float, float]]
    marks: Sequence[tuple[float, float]] = ()

    @property
    def colour(self) -> str:
        return _COLOURS[self.style % len(_COLOURS)]

    @property
    def dashes(self) -> str:
        return _DASHES[self.style % len(_DASHES)]


@dataclass(frozen=True)
class Chart:
    """`name` goes into file names, so it holds no text of the user's."""

    name: str
    title: str
    across: Axis
    up: Axis
    lines: Sequence[Line]
    diagonal: bool = False
    caption: str = ""
    legend: bool = True

    def place(self, point: tuple[float, float]) -> tuple[float, float]:
        return self.across.place(point[0]), round(SIDE - self.up.place(point[1]), 1)

    def path(self, line: Line) -> str:
        return " ".join("{},{}".format(*self.place(point)) for point in line.points)


def level_charts(summaries: Summaries, classes: Sequence[str]) -> list[Chart]:
    """The ROC curves, calibration, and error against coverage, each with a line a method."""
    charts = [
        *(_roc(summaries, classes, label) for label in range(len(classes))),
        _calibration(summaries, classes[0]),
        _error_against_coverage(summaries),
    ]
    return [chart for chart in charts if chart.lines]


def selection_chart(method: str, curves: Sequence[SelectionCurve]) -> Chart:
    """A line for each outer fold: its inner folds' score at each value of the setting."""
    lines = []
    for number, curve in enumerate(curves, 1):
        points = [p for p in zip(curve.values, curve.scores, strict=True) if math.isfinite(p[1])]
        marks = [point for point in points if point[0] == curve.chosen]
        lines.append(Line(f"fold {number}", 0, points, marks))
    tried = sorted({value for curve in curves for value in curve.values})
    ticks = [*tried[: -1 : math.ceil(len(tried) / _MOST_TICKS)], tried[-1]]
    across = Axis(curves[0].setting, ticks, logarithmic=tried[0] > 0)
    if len(ticks) > 2 and SIDE - across.place(ticks[-2]) < SIDE / 10:
        del ticks[-2]
    chosen = ", ".join(f"{curve.chosen:g}" for curve in curves)
    up, caption = Axis(curves[0].measure), f"Chosen: {chosen}."
    return Chart("selection", method, across, up, lines, caption=caption, legend=False)


def _roc(summaries: Summaries, classes: Sequence[str], label: int) -> Chart:
    name = classes[label]
    lines = [
        Line(method, style, _pairs(curve["false_positive_rate"], curve["true_positive_rate"]))
        for style, (method, summary) in enumerate(summaries.items())
        if (curve := summary["roc"].get(name))
    ]
    title = f"ROC: {name}" + " against the rest" * (len(classes) > 2)
    across, up = Axis("1 – specificity"), Axis("Sensitivity")
    return Chart(f"roc-{label + 1}", title, across, up, lines, diagonal=True)


def _calibration(summaries: Summaries, mildest: str) -> Chart:
    lines = []
    for style, (method, summary) in enumerate(summaries.items()):
        points = [(row["predicted"], row["observed"]) for row in summary["calibration"]]
        lines.append(Line(method, style, points, points))
    return Chart(
        "calibration",
        "Calibration",
        Axis("Probability given"),
        Axis("Share observed"),
        lines,
        diagonal=True,
        caption=f"Of anything worse than {mildest}, with the classes weighted equally.",
    )


def _error_against_coverage(summaries: Summaries) -> Chart:
    lines = [
        Line(method, style, points, points[-1:])
        for style, (method, summary) in enumerate(summaries.items())
        for curve in [summary["error_coverage"]]
        if (points := _pairs(curve["coverage"], curve["error"]))
    ]
    worst = max((error for line in lines for _, error in line.points), default=0)
    top = max(math.ceil(worst * 5), 1) / 5
    return Chart(
        "error-coverage",
        "Error against coverage",
        Axis("Share of cases taken"),
        Axis("Error", [round(top * step / 4, 2) for step in range(5)]),
        lines,
        caption="Cases are taken most confident first.",
    )


def _pairs(across: Sequence[float], up: Sequence[float]) -> list[tuple[float, float]]:
    return list(zip(across, up, strict=True))
