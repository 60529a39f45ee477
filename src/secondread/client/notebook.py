"""Results as HTML for a notebook. Users' text is escaped, and nothing is fetched."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np
from google.protobuf.message import Message
from PIL import Image, ImageDraw

from secondread import triage
from secondread.client import wording
from secondread.client.outcomes import Evaluation, Outcome, Outcomes
from secondread.errors import SecondreadError
from secondread.slides import open_path
from secondread.v1.models_pb2 import Model
from secondread.v1.result_pb2 import CaseResult, Result

_PICTURE_PX = 512
_OUTLINED_PX = 4096
_ROWS = 200
_OUTLINE = (0, 230, 60)
_LETTERS: dict[str, Any] = {"font_size": 16, "stroke_width": 2, "stroke_fill": "black"}


def message_html(message: Message) -> str | None:
    if isinstance(message, Result):
        return _result(message) + _text(message.notes) if message.status else None
    if isinstance(message, CaseResult):
        return _lines(wording.verdict_lines(message))
    if isinstance(message, Model):
        return _lines([*wording.model_lines(message), *message.manifest.notes])
    return None


def outcome_html(outcome: Outcome) -> str:
    title = f"<h4>{escape(outcome.name)}</h4>"
    if outcome.error:
        return title + _lines([f"Failed: {outcome.error}"])
    verdict = _result(outcome.result) if outcome.result.status else ""
    return title + verdict + _picture(outcome) + _text([*outcome.notes, str(outcome.output)])


def outcomes_html(outcomes: Outcomes) -> str:
    if len(outcomes) == 1:
        return outcome_html(outcomes[0]) + _text(outcomes.notes)
    rows = []
    for one in outcomes[:_ROWS]:
        lines = [f"Failed: {one.error}"] if one.error else [*wording.result_lines(one.result)]
        first, *rest = [*lines, *one.notes] or ["Done"]
        rows.append([one.name, first, " ".join(rest)])
    more = [f"These are the first {_ROWS} of {len(outcomes):,}."] * (len(outcomes) > _ROWS)
    return _table([["slide", "result", ""], *rows]) + _text([*more, *outcomes.notes])


def evaluation_html(evaluation: Evaluation) -> str:
    notes = [wording.ABOUT_METRICS, *evaluation.notes, str(evaluation.out / "report.html")]
    return _table(wording.metrics_rows(evaluation.by_name)) + _text(notes)


def _result(result: Result) -> str:
    colour = "gray" if result.cores else triage.read_verdict(result, result.classes).hex
    rows = [[r.rank, r.id, f"{r.score:.2f}", r.explanation.text] for r in result.regions if r.rank]
    table = _table([["rank", "region", "score", "why"], *rows]) if rows else ""
    style = f"border-left: 6px solid {colour}; padding-left: 1em"
    return f'<div style="{style}">{_lines(wording.result_lines(result))}</div>{table}'


def _picture(outcome: Outcome) -> str:
    """The slide, with its nuclei or its top regions outlined."""
    if "cores" in outcome.files:
        return _image(Image.open(outcome.files["cores"].with_name("overview.png")))
    try:
        with open_path(outcome.path) as slide:
            size = slide.width_px, slide.height_px
            picture = Image.fromarray(slide.overview(_PICTURE_PX))
    except SecondreadError:  # The file has moved since.
        return ""
    if "labels" in outcome.files and max(size) <= _OUTLINED_PX:
        labels = Image.fromarray(outcome.labels.astype(np.int32))
        ids, pixels = (
            np.array(labels.resize(picture.size, Image.Resampling.NEAREST)),
            np.array(picture),
        )
        pixels[(ids != np.roll(ids, 1, 0)) | (ids != np.roll(ids, 1, 1))] = _OUTLINE
        picture = Image.fromarray(pixels)
    pen, scale = ImageDraw.Draw(picture), picture.width / size[0]
    for region in (region for region in outcome.result.regions if region.rank):
        for shell in (polygon.shell for polygon in region.polygons):
            points = [(x * scale, y * scale) for x, y in zip(shell.x, shell.y, strict=True)]
            pen.polygon(points, outline=_OUTLINE, width=2)
            left, top = np.min(points, axis=0) + 4
            pen.text((left, top), str(region.id), "white", **_LETTERS)
    return _image(picture)


def _image(picture: Image.Image) -> str:
    picture.convert("RGB").save(file := io.BytesIO(), "JPEG", quality=90)
    data = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="The slide" style="max-width: 100%" src="data:image/jpeg;base64,{data}">'


def _lines(lines: Iterable[str]) -> str:
    first, *rest = lines
    return f"<p><strong>{escape(first)}</strong></p>{_text(rest)}"


def _text(lines: Sequence[str]) -> str:
    return f"<p>{'<br>'.join(map(escape, lines))}</p>" if lines else ""


def _table(rows: Sequence[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        texts = (escape(str(cell)) for cell in cells)
        return f"<tr>{''.join(f'<{tag} align=left>{text}</{tag}>' for text in texts)}</tr>"

    return f"<table>{line('th', rows[0])}{''.join(line('td', row) for row in rows[1:])}</table>"
