"""A batch's tables: summary.csv and patients.csv. A map's own columns join them here."""

import io
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from secondread.client.outcomes import Outcome
from secondread.client.outputs import as_text
from secondread.spreadsheet import write_csv
from secondread.triage import Verdict, model_of
from secondread.v1.result_pb2 import CaseResult, Status

Table = tuple[list[str], list[list[object]]]
_Row = tuple[dict[str, object], Mapping[str, str]]


def summary_table(outcomes: Sequence[Outcome]) -> Table:
    """A row for each slide or core."""
    arrays = any(outcome.result.cores for outcome in outcomes)
    patients = arrays or any(outcome.patient for outcome in outcomes)
    rows: list[_Row] = []
    for outcome in outcomes:
        slide, result = as_text(outcome.name), outcome.result
        for core in result.cores:
            place = {"block": core.block, "row": core.row, "column": core.column}
            cells = {"slide": slide, **place, "patient": core.patient} | _cells(core, outcome)
            rows.append((cells, outcome.map_columns.get((core.block, core.row, core.column), {})))
        if not result.cores:
            rows.append(
                ({"slide": slide, "patient": outcome.patient} | _cells(result, outcome), {})
            )
    first = ["slide", *["block", "row", "column"] * arrays, *["patient"] * patients]
    return _table(first, outcomes, rows)


def patients_table(outcomes: Sequence[Outcome], patients: Mapping[str, CaseResult]) -> Table:
    """A row for each patient of each array, and for each of `patients`, who have whole slides."""
    rows: list[_Row] = []
    slides = defaultdict(list)
    for outcome in outcomes:
        slides[outcome.patient].append(outcome)
        said = defaultdict(list)
        for core in outcome.result.cores:
            said[core.patient].append(
                outcome.map_columns.get((core.block, core.row, core.column), {})
            )
        for one in outcome.result.patients:
            cells = {"slide": as_text(outcome.name), "patient": one.patient, "cores": one.cores}
            rows.append((cells | _cells(one, outcome), _joined(said[one.patient])))
    first = ["slide", "patient", *["cores"] * bool(rows)]
    for patient, verdict in patients.items():
        names = "; ".join(as_text(outcome.name) for outcome in slides[patient])
        read = max(slides[patient], key=lambda o: (o.result.in_training_set, o.result.model_sha256))
        rows.append(({"slide": names, "patient": patient} | _cells(verdict, read), {}))
    return _table(first, outcomes, rows)


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO(newline="")
    write_csv(text, header, rows)
    return text.getvalue()


def map_headings(names: Iterable[str], ours: Collection[str]) -> dict[str, str]:
    """A heading for each of a map's columns. One that could be taken for ours gains `map_`."""
    return {name: f"map_{name}" if name.casefold() in ours else name for name in names}


def _cells(verdict: Verdict, outcome: Outcome) -> dict[str, object]:
    return {
        "status": Status.Name(verdict.status) if verdict.status else "CONTROL",
        "label": verdict.label,
        **{f"p_{name}": round(share, 4) for name, share in verdict.probabilities.items()},
        "reasons": " ".join(reason.message for reason in verdict.reasons),
        "possible": "; ".join(verdict.possible),
        "model": model_of(outcome.result),
        "in_training_set": "yes" if outcome.result.in_training_set else "",
    }


def _joined(cores: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Each column's different values over a patient's cores."""
    return {
        name: "; ".join(dict.fromkeys(core[name] for core in cores if core.get(name)))
        for name in dict.fromkeys(name for core in cores for name in core)
    }


def _table(first: list[str], outcomes: Sequence[Outcome], rows: Sequence[_Row]) -> Table:
    classes = dict.fromkeys(f"p_{name}" for one in outcomes for name in one.result.classes)
    ours = [*first, "status", "label", *classes, "reasons", "possible", "in_training_set", "model"]
    theirs = map_headings((name for _, columns in rows for name in columns), ours)
    table = [[*map(cells.get, ours), *map(columns.get, theirs)] for cells, columns in rows]
    return [*ours, *theirs.values()], table
