"""A batch's index page: every slide, in the order in which to look at them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import jinja2

from secondread.files import written_whole
from secondread.v1.result_pb2 import DECIDED, NEEDS_REVIEW, Result

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Slides for triage · secondread</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1b1f24; max-width: 80rem; margin: auto;
  padding: 1rem 1.5rem; print-color-adjust: exact }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .45rem .7rem;
  border-bottom: 1px solid #d9dde2 }
tbody th { overflow-wrap: anywhere; width: 16rem }
.number { text-align: right; font-variant-numeric: tabular-nums }
.tag { padding: .1rem .55rem; border-radius: .25rem; font-weight: 600; white-space: nowrap }
.worse { background: #a3161c; color: #fff }
.review { background: #f5b63f }
.unassessed { background: #33383f; color: #fff }
.mildest { background: #dcecf8; color: #0b4a78 }
.synthetic { border: 2px dashed; padding: .3rem .7rem; font-weight: 600 }
</style>
<h1>{{ rows|length }} slide{{ "s" if rows|length != 1 }}, most urgent first</h1>
<p>secondread is research software, not a medical device.</p>
{% if rows|selectattr("result.synthetic")|first %}
<p class="synthetic">Synthetic: the model was trained on generated images.
These results say nothing about a patient.</p>
{% endif %}
<p>{% for (tone, verdict), count in counts.items() %}
<span class="tag {{ tone }}">{{ count }} × {{ verdict }}</span>
{% endfor %}</p>
<table>
<thead><tr><th>Slide<th>Verdict<th class="number">Suspicion<th class="number">Tissue scored
<th>Why</thead>
<tbody>
{% for row in rows %}{% set result = row.result %}
<tr><th scope="row">
{% if result.HasField("error") %}{{ row.folder }}
{% else %}<a href="{{ row.link }}">{{ row.folder }}</a>{% endif %}
<td><span class="tag {{ row.tone }}">{{ row.verdict }}</span>
<td class="number">{{ row.percent }}
<td class="number">{{ row.scored }}
<td>{{ result.error.message or result.reasons|map(attribute="message")|join(" ")
  or result.regions[:1]|map(attribute="explanation.text")|join }}
{% endfor %}
</tbody>
</table>
<p>Suspicion is the probability of anything worse than the mildest class. A leaning is not a call,
and a slide that could not be assessed may hold anything.</p>
</html>
"""


@dataclass(frozen=True)
class _Row:
    folder: str
    result: Result

    @property
    def suspicion(self) -> float:
        shares = self.result.probabilities
        return 1 - shares[self.result.classes[0]] if shares else 0

    @property
    def tone(self) -> str:
        if self.result.status == DECIDED:
            return "mildest" if self.result.label == self.result.classes[0] else "worse"
        return "review" if self.result.status == NEEDS_REVIEW else "unassessed"

    @property
    def verdict(self) -> str:
        if self.result.status == DECIDED:
            return self.result.label
        if self.result.status == NEEDS_REVIEW:
            return f"Needs review, leans {self.result.label}"
        return "Failed" if self.result.HasField("error") else "Cannot assess"

    @property
    def link(self) -> str:
        return quote(self.folder, safe="", errors="surrogateescape") + "/report.html"

    @property
    def percent(self) -> str:
        """Never 0% or 100%, which no model can know."""
        return f"{min(max(self.suspicion, 0.01), 0.99):.0%}" if self.result.probabilities else ""

    @property
    def scored(self) -> str:
        coverage = self.result.coverage
        if not coverage.tissue_um2:
            return ""
        return f"{int(100 * coverage.scored_um2 / coverage.tissue_um2 + 1e-6)}%"

    def urgency(self) -> tuple[int, int, float]:
        """Lower is sooner. What is unknown goes before what leans to the mildest class."""
        if self.tone == "unassessed":
            return 2, 0, 0
        severity = list(self.result.classes).index(self.result.label)
        band = {"worse": 0, "review": 1 if severity else 3, "mildest": 4}[self.tone]
        return band, -severity, -self.suspicion


def write_index(folder: Path, results: Mapping[str, Result]) -> None:
    """Write `folder`/index.html. The keys of `results` are the slides' folders under it."""
    rows = sorted((_Row(*item) for item in results.items()), key=_Row.urgency)
    counts = Counter((row.tone, row.verdict) for row in rows)
    page = jinja2.Template(_PAGE, autoescape=True, trim_blocks=True)
    with written_whole(folder / "index.html") as file:
        file.write(page.render(rows=rows, counts=counts).encode(errors="replace"))
