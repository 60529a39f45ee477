"""An evaluation's figures. Each is drawn once as SVG, for the page and for a file of its own."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from secondread.spreadsheet import write_csv
from secondread_gateway.reports import charts
from secondread_gateway.reports.charts import Chart, Summaries
from secondread_gateway.reports.pages import TEMPLATES

TITLES = {
    "auc": "AUC",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "kappa": "Kappa",
    "brier": "Brier score",
    "calibration_error": "Calibration error",
}


@dataclass(frozen=True)
class Figure:
    """`name` is that of its files. `numbers` are the rows of its CSV, the header first."""

    name: str
    kind: str
    svg: Markup
    caption: str
    numbers: Sequence[Sequence[Any]]

    def files(self) -> Iterator[tuple[str, bytes]]:
        text = io.StringIO(newline="")
        write_csv(text, self.numbers[0], self.numbers[1:])
        yield f"{self.name}.svg", self.svg.encode()
        yield f"{self.name}.csv", text.getvalue().encode()


def level_figures(level: str, summaries: Summaries, classes: Sequence[str]) -> list[Figure]:
    figures = [_intervals(level, summaries, len(classes))]
    figures += (line_figure(level, chart) for chart in charts.level_charts(summaries, classes))
    for number, (method, summary) in enumerate(summaries.items(), 1):
        table = summary["confusion"]
        numbers = [["truth", *classes], *([n, *row] for n, row in zip(classes, table, strict=True))]
        svg = _draw("confusion", method, classes, table)
        caption = "Counts of the forced call, and each row's percentages."
        figures.append(Figure(f"{level}-confusion-{number}", "confusion", svg, caption, numbers))
    return figures


def line_figure(prefix: str, chart: Chart) -> Figure:
    header = ["line", chart.across.title, chart.up.title]
    rows = [[line.name, *point] for line in chart.lines for point in line.points]
    svg = _draw("lines", chart, charts.SIDE)
    return Figure(f"{prefix}-{chart.name}", "chart", svg, chart.caption, [header, *rows])


def _intervals(level: str, summaries: Summaries, classes: int) -> Figure:
    """It draws one figure of merit, and its CSV has them all."""
    rows = [
        [method, name, summary[name], *(summary["intervals"][name] or (None, None))]
        for method, summary in summaries.items()
        for name in TITLES
    ]
    drawn = [row for row in rows if row[1] == "balanced_accuracy"]
    svg = _draw("forest", TITLES["balanced_accuracy"], drawn, 1 / classes)
    caption = "With 95% intervals. The dashed line is chance."
    header = ["method", "figure", "value", "low", "high"]
    return Figure(f"{level}-intervals", "forest", svg, caption, [header, *rows])


def _draw(macro: str, *arguments: object) -> Markup:
    return Markup(getattr(TEMPLATES.get_template("figures.svg").module, macro)(*arguments))
