"""A batch's index page: every slide, in the order in which to look at them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

import jinja2

from secondread import triage
from secondread.files import written_whole
from secondread.v1.result_pb2 import CaseResult, Result

_FAILED = replace(triage.UNASSESSED, title="Failed")

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{ "Case " ~ accession if accession else "Slides for triage" }} · secondread</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1b1f24; max-width: 80rem; margin: auto;
  padding: 1rem; print-color-adjust: exact; overflow-wrap: break-word }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .45rem .7rem;
  border-bottom: 1px solid #d9dde2 }
tbody th { overflow-wrap: anywhere; width: 16rem }
.number { text-align: right; font-variant-numeric: tabular-nums }
.tag { display: inline-block; margin: 1px 0; padding: .1rem .55rem; border-radius: .25rem;
  font-weight: 600 }
.worse { background: #a3161c; color: #fff }
.review { background: #f5b63f }
.unassessed { background: #33383f; color: #fff }
.mildest { background: #dcecf8; color: #0b4a78 }
.synthetic { border: 2px dashed; padding: .3rem .7rem; font-weight: 600 }
#verdict { padding: .6rem .9rem; border-radius: 5px }
#verdict * { margin: 0 }
@media (min-width: 48rem) { .tag { white-space: nowrap } }
@media screen and (max-width: 48rem) {
  thead, td:empty { display: none }
  tr { display: flex; flex-wrap: wrap; gap: .2rem .8rem; padding: .6rem 0;
    border-top: 1px solid #d9dde2 }
  tbody th, td { padding: 0; border: 0; min-width: 0 }
  tbody th, td:last-child { width: 100% }
  td[data-name]::before { content: attr(data-name) " "; color: #545c66 }
}
</style>
{% macro tags(counts) %}
{% for reading, count in counts.items() %}
<span class="tag {{ reading.tone }}">{{ count }} × {{ reading.title }}</span>
{% endfor %}
{% endmacro %}
{% set slides = "%d slide%s, most urgent first" % (rows|length, "s" * (rows|length != 1)) %}
<h1>{% if accession %}Case <bdi>{{ accession }}</bdi>{% else %}{{ slides }}{% endif %}</h1>
<p>secondread is research software, not a medical device.</p>
{% if rows|selectattr("result.synthetic")|first %}
<p class="synthetic">Synthetic: the model was trained on generated images.
These results say nothing about a patient.</p>
{% endif %}
{% if verdict %}
<div id="verdict" class="{{ verdict.tone }}">
<h2>{{ "Decided: " if verdict.tone in ("worse", "mildest") }}{{ verdict.title }}</h2>
<p>A case takes the verdict of its worst slide.
{{ case.reasons|map(attribute="message")|join(" ") }}
</div>
{% endif %}
{% if accession %}<h2>{{ slides }}</h2>{% endif %}
<p>{{ tags(counts) }}</p>
<table>
<thead><tr><th>Slide<th>Verdict<th class="number">Suspicion<th class="number">Tissue scored
<th>Why</thead>
<tbody>
{% for row in rows %}{% set result = row.result %}
<tr><th scope="row">
{% if result.HasField("error") %}{{ row.folder }}
{% else %}<a href="{{ row.link }}">{{ row.folder }}</a>{% endif %}
<td>{% if result.cores %}{{ tags(row.readings) }}
{% else %}<span class="tag {{ row.reading.tone }}">{{ row.reading.title }}</span>{% endif %}
</td><td class="number" data-name="Suspicion">{{ row.suspicion -}}
</td><td class="number" data-name="Tissue scored">{{ row.scored -}}
</td><td>{% if result.in_training_set %}<b>The model learnt from this image.</b> {% endif %}
{{ row.why }}
{% endfor %}
</tbody>
</table>
<p>Suspicion is the probability of anything worse than the mildest class. A leaning is not a call,
and a slide that could not be assessed may hold anything.</p>
{% if models %}<p id="model">Model: <bdi>{{ models|join(", ") }}</bdi></p>{% endif %}
</html>
"""


@dataclass(frozen=True)
class _Row:
    folder: str
    result: Result

    @property
    def reading(self) -> triage.Reading:
        failed = self.result.HasField("error")
        return _FAILED if failed else triage.read_verdict(self.result, self.result.classes)

    @property
    def readings(self) -> Counter[triage.Reading]:
        """An array has no one verdict, so its patients or its cores are counted."""
        return triage.array_counts(self.result) or Counter([self.reading])

    @property
    def link(self) -> str:
        return quote(self.folder, safe="", errors="surrogateescape") + "/report.html"

    @property
    def suspicion(self) -> str:
        found = triage.suspicion(self.result, self.result.classes)
        return "" if self.result.cores else triage.chance(found)

    @property
    def scored(self) -> str:
        return triage.share_scored(self.result.coverage)

    @property
    def why(self) -> str:
        result = self.result
        if result.cores:
            return f"A tissue array: these are its {'patients' if result.patients else 'cores'}."
        reasons = " ".join(reason.message for reason in result.reasons)
        top = "".join(region.explanation.text for region in result.regions[:1])
        return result.error.message or reasons or top


def write_index(
    folder: Path, results: Mapping[str, Result], case: CaseResult | None = None
) -> None:
    """Write `folder`/index.html. The keys of `results` are the slides' folders under it."""
    rows = [_Row(*item) for item in results.items()]
    rows.sort(key=lambda row: triage.urgency(row.result, row.result.classes))
    first = max(results.values(), key=lambda result: bool(result.classes), default=Result())
    arrays = any(result.cores for result in results.values())
    page = jinja2.Template(_PAGE, autoescape=True, trim_blocks=True).render(
        rows=rows,
        counts=triage.counted(reading for row in rows for reading in row.readings.elements()),
        accession=first.accession,
        case=case,
        verdict=triage.read_verdict(case, first.classes) if case and not arrays else None,
        models=sorted({triage.model_of(result) for result in results.values()} - {""}),
    )
    with written_whole(folder / "index.html") as file:
        file.write(page.encode(errors="replace"))
