"""A result in a few lines of text, for a terminal or a notebook."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from secondread.triage import model_of, share_scored
from secondread.v1.models_pb2 import Model
from secondread.v1.result_pb2 import DECIDED, NEEDS_REVIEW, Result, Status

ABOUT_METRICS = (
    "Figures are for the forced call, which counts leanings too, with 95% intervals over patients. "
    "Only decided cases count as wrong."
)
_NAMED = 5


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def status_words(verdict: Any) -> str:
    """Of a slide, a core, a patient or a case. A leaning never reads as a diagnosis."""
    leaning = "" if verdict.status == DECIDED else "leaning "
    return f"{Status.Name(verdict.status)}{verdict.label and f', {leaning}{verdict.label}'}"


def verdict_lines(verdict: Any) -> Iterator[str]:
    """The status and the class, then what is not ruled out, then the reasons."""
    share = verdict.probabilities.get(verdict.label)
    yield status_words(verdict) + ("" if share is None else f" (probability {_chance(share)})")
    if verdict.status == NEEDS_REVIEW and len(verdict.possible) > 1:
        yield f"Not ruled out: {', '.join(verdict.possible)}."
    yield from (reason.message for reason in verdict.reasons)


def result_lines(result: Result) -> Iterator[str]:
    if result.cores:
        for name, verdicts in ("cores", result.cores), ("patients", result.patients):
            counts = Counter(status_words(verdict) for verdict in verdicts if verdict.status)
            if counts:
                parts = (f"{count} {verdict}" for verdict, count in sorted(counts.items()))
                yield f"{counts.total()} {name}: {'; '.join(parts)}"
    elif result.status:
        yield from verdict_lines(result)
        yield from _coverage(result)
    if result.model_sha256:
        yield f"Model: {model_of(result)}.{_rates(result)}"
    if result.synthetic:
        yield "SYNTHETIC: the model was trained on generated images, and says nothing of patients."


def model_words(name: str, sha256: str) -> str:
    return f"{name} ({sha256[:12]})" if name else sha256[:12]


def _chance(share: float) -> str:
    """Never 1.00, which no model can know."""
    return "over 0.99" if share >= 0.995 else f"{share:.2f}"


def _coverage(result: Result) -> Iterator[str]:
    if share := share_scored(coverage := result.coverage):
        widest = max(coverage.gaps, key=lambda gap: gap.width_um, default=None)
        gap = f" The largest gap is {coverage.largest_gap_um:,.0f} µm wide"
        cause = f" ({widest.cause})." if widest else "."
        yield f"{share} of the tissue was scored.{gap + cause if coverage.largest_gap_um else ''}"


def _rates(result: Result) -> str:
    decided = any(one.status == DECIDED for one in list[Any](result.cores or [result]))
    if not (decided and result.HasField("error_rates")):
        return ""
    rates = result.error_rates
    return (
        f" It is calibrated to decide at most {100 * rates.miss_rate:.3g}% of a worse class's "
        f"patients as milder, and {100 * rates.false_alarm_rate:.3g}% of {result.classes[0]} "
        "ones as worse."
    )


def model_lines(model: Model) -> list[str]:
    manifest = model.manifest
    patients = ", ".join(f"{manifest.patients.get(name, 0)} {name}" for name in manifest.classes)
    name = model_words(manifest.name, model.sha256)
    return [f"Model {name}", f"Trained {manifest.recipe.method}; patients: {patients}."]


def metrics_rows(metrics: Mapping[str, Any]) -> list[list[object]]:
    """A header, and the main figures of each method and level."""

    def figure(level: Mapping[str, Any], name: str) -> str:
        value, interval = level.get(name), level.get("intervals", {}).get(name)
        known = interval and None not in interval
        spread = f" ({interval[0]:.2f}-{interval[1]:.2f})" if known else ""
        return "-" if value is None else f"{value:.3f}{spread}"

    figures = {"AUC": "auc", "accuracy": "accuracy", "balanced accuracy": "balanced_accuracy"}
    rows: list[list[object]] = [["method", "level", "n", *figures, "decided", "wrong"]]
    for method, levels in metrics.items():
        for name in sorted(levels, key="patient".__eq__):
            level, decided = levels[name], levels[name]["decided"]
            shown = (figure(level, key) for key in figures.values())
            rows.append([method, name, level["n"], *shown, decided["n"], decided["wrong"]])
    return rows
