"""Commands for cases: every slide under one accession, whatever the job."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from secondread.cli import options as o
from secondread.cli.display import session, show_lines, show_table
from secondread.errors import SecondreadError

if TYPE_CHECKING:
    from secondread.v1.cases_pb2 import Case, CaseSlide

app = typer.Typer(help="List, show, sign out and export cases.", no_args_is_help=True)

Accession = Annotated[str, Argument(help="The case.")]


@app.command("list")
def list_cases(
    discordant: Annotated[
        bool, Option("--discordant", help="Only where the model and the diagnosis differ.")
    ] = False,
    search: Annotated[str, Option(help="Part of an accession.", metavar="TEXT")] = "",
    limit: Annotated[int | None, Option(help="How many; all by default.", min=1)] = None,
    store: o.Store = None,
    server: o.Server = None,
) -> None:
    """List cases, most urgent first."""
    header = ["accession", "opened (UTC)", "state", "slides", "verdict", "signed out", "note"]
    with session(server, store) as opened:
        show_table([header, *map(_row, islice(opened.cases.list(discordant, search), limit))])


@app.command()
def show(
    accession: Accession,
    shadow: Annotated[bool, Option("--shadow", help="As the shadow model read it.")] = False,
    store: o.Store = None,
    server: o.Server = None,
) -> None:
    """Show a case's verdict, its slides and its history."""
    with session(server, store) as opened:
        _show(opened.cases.get(accession, shadow))


@app.command()
def order(
    accession: Accession,
    slides: Annotated[int, Option(help="How many slides to expect.", min=1, max=10**6)],
    patient: Annotated[str, Option(help="Only its keyed hash is kept.", metavar="ID")] = "",
    store: o.Store = None,
    server: o.Server = None,
) -> None:
    """Say how many slides a case has, so that it waits for them all."""
    with session(server, store) as opened:
        _show(opened.cases.order(accession, slides, patient))


@app.command("sign-out")
def sign_out(
    accession: Accession,
    diagnosis: Annotated[list[str], Argument(help="A class, or codes from `cases settings`.")],
    store: o.Store = None,
    server: o.Server = None,
) -> None:
    """Store a case's diagnosis, or amend it."""
    with session(server, store) as opened:
        _show(opened.cases.sign_out(accession, diagnosis))


@app.command()
def fetch(
    accession: Accession, out: o.OutFolder, store: o.Store = None, server: o.Server = None
) -> None:
    """Download the whole report of each of a case's slides."""
    with session(server, store) as opened:
        pages, notes = opened.cases.fetch(accession, out)
    for line in (*pages, *notes):
        show_lines([line])


@app.command()
def export(out: o.OutFolder, store: o.Store = None, server: o.Server = None) -> None:
    """Write signed-out cases and marked regions as a cohort, for train and calibrate."""
    with session(server, store) as opened:
        done = opened.cases.export(out)
    classes = ", ".join(f"{count} {label}" for label, count in sorted(done.cases.items()))
    left_out = (f"Left out: {count} with {cause}." for cause, count in done.left_out.items())
    show_lines([f"{done.path}: {classes or 'no cases'}.", *left_out])


@app.command()
def settings(
    wait: Annotated[
        float | None, Option(help="Seconds before an incomplete result.", metavar="S")
    ] = None,
    stain: Annotated[
        list[str] | None, Option(help="A code for H&E. Repeatable.", metavar="CODE")
    ] = None,
    site: Annotated[
        list[str] | None, Option(help="A code for breast. Repeatable.", metavar="CODE")
    ] = None,
    codes: Annotated[
        Path | None, Option(help="Diagnosis codes: a table of code, class.", metavar="FILE")
    ] = None,
    blind: Annotated[
        bool | None, Option("--blind/--no-blind", help="Hide the answer in new cases.")
    ] = None,
    shadow: Annotated[
        str | None, Option(help="A model that also reads every slide, or none.", metavar="MODEL")
    ] = None,
    store: o.Store = None,
    server: o.Server = None,
) -> None:
    """Show or change the wait, the codes, blind mode and the shadow model."""
    table = _read_codes(codes) if codes else None
    with session(server, store) as opened:
        now = opened.cases.settings(
            wait_s=wait,
            stain_codes=stain or None,
            site_codes=site or None,
            diagnosis_codes=table,
            blind=blind,
            shadow_model="" if shadow == "none" else shadow,
        )
    meanings = ((row.code, " or ".join(row.classes) or "ignored") for row in now.diagnosis_codes)
    show_table(
        [
            ["wait", f"{now.wait_s:g} s"],
            ["stain", ", ".join(now.stain_codes)],
            ["site", ", ".join(now.site_codes)],
            ["blind", "yes" if now.blind else "no"],
            ["shadow", now.shadow_model or "none"],
            *(["code", f"{code}: {meaning}"] for code, meaning in meanings),
        ]
    )


def _read_codes(path: Path) -> dict[str, list[str]]:
    """A code that is in several rows has several classes, in their order."""
    from secondread.client.files import naming
    from secondread.client.sheets import read_sheets
    from secondread.client.tables import find_table

    names = {"code": ("code",), "class": ("class", "label")}
    with naming(path):
        table = find_table(read_sheets(path), names, lambda fields: {*names} <= {*fields})
        if table is None:
            raise SecondreadError("Start the table with a header row: code,class")
    codes: dict[str, list[str]] = {}
    for record in table.records:
        codes.setdefault(record["code"], []).append(record["class"])
    return codes


def _row(case: "Case") -> list[object]:
    from secondread.client.wording import status_words

    return [
        case.accession,
        case.create_time.ToJsonString()[:16],
        _state(case),
        f"{case.finished_slides} of {case.expected_slides}",
        status_words(case.verdict) if case.finished_slides else "",
        case.sign_out.label or " ".join(case.sign_out.codes),
        "; ".join(_flags(case)),
    ]


def _state(case: "Case") -> str:
    return str(case.state).removeprefix("CASE_").replace("_", " ").lower()


def _flags(case: "Case") -> Iterator[str]:
    from secondread.v1.cases_pb2 import MODEL_MILDER, MODEL_WORSE

    if case.concordance in (MODEL_WORSE, MODEL_MILDER):
        yield f"DISCORDANT: model says {'worse' if case.concordance == MODEL_WORSE else 'milder'}"
    if case.milder_replacement:
        yield "MILDER REPLACEMENT"
    if case.sign_out.unknown_codes:
        yield f"not in the table of codes: {', '.join(case.sign_out.unknown_codes)}"
    if case.synthetic:
        yield "SYNTHETIC model"


def _show(case: "Case") -> None:
    from secondread.client.wording import counted, status_words, verdict_lines

    first, *reasons = verdict_lines(case.verdict) if case.finished_slides else ["no result"]
    lines = [f"{case.accession}: {first}", *reasons, *_flags(case), *case.notes]
    progress = f"{case.finished_slides} of {counted(case.expected_slides, 'slide')}"
    lines.append(f"{_state(case).capitalize()}: {progress}.")
    lines += [f"Missing: {slide.specimen_id} {slide.slide_id}" for slide in case.missing]
    history = [
        (one.issue_time, f"Result {one.number}: {status_words(one.verdict)}.")
        for one in case.results
    ]
    for one in case.sign_outs:
        history.append((one.time, f"Signed out by {one.author}: {', '.join(one.codes)}."))
    for review in case.reviews:
        opinion = str(review.opinion).lower() if review.opinion else ""
        marks = f"{len(review.marks)} marked" if review.marks else ""
        said = "; ".join(filter(None, [opinion, review.label, marks, review.comment]))
        history.append((review.time, f"Reviewed by {review.author}: {said}."))
    history.sort(key=lambda event: event[0].ToMicroseconds())
    lines += [f"{time.ToJsonString()[:16]} {event}" for time, event in history]
    show_lines([*lines, *filter(None, [case.link])])
    if case.slides:
        header = ["slide", "specimen", "id", "verdict", "model", "job", "note"]
        show_table([header, *map(_slide_row, case.slides)])


def _slide_row(slide: "CaseSlide") -> list[object]:
    from secondread.client.wording import status_words

    notes = [f"superseded by slide {slide.superseded_by}"] * bool(slide.superseded_by)
    notes += ["milder than the slide that it replaced"] * slide.milder_replacement
    verdict = status_words(slide.result) if slide.result.status else "running"
    ids = slide.number, slide.specimen_id, slide.slide_id
    return [*ids, verdict, slide.model[:12], slide.job, "; ".join(notes)]
