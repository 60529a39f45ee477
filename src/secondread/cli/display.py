"""What commands print: progress on standard error, and results on standard output."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer

import secondread

if TYPE_CHECKING:
    from secondread.client.runner import Outcome
    from secondread.client.session import Session
    from secondread.v1.jobs_pb2 import Job
    from secondread.v1.result_pb2 import Result

_QUIET_FOR_S = 2
_LINE_EVERY_S = 10


@contextmanager
def session(server: str | None, store: str | None, ray: str | None = None) -> Iterator["Session"]:
    progress = _Progress()
    try:
        with secondread.connect(server, store=store, ray=ray, progress=progress.tell) as opened:
            yield opened
    finally:
        progress.clear()


class _Progress:
    """One line, redrawn on a terminal and repeated now and then in a log."""

    def __init__(self) -> None:
        self._next_line = time.monotonic() + _QUIET_FOR_S
        self._steps: dict[str, tuple[str, float, int]] = {}
        self._drawn, self._lock = False, threading.Lock()

    def tell(self, name: str, job: "Job") -> None:
        progress, now = job.progress, time.monotonic()
        with self._lock:
            if self._steps.get(name, ("",))[0] != progress.step:
                self._steps[name] = progress.step, now, progress.done
            if not progress.step or now < self._next_line:
                return
            _, started, done_then = self._steps[name]
            line = f"{printable(name)}: {progress.step}"
            if progress.total > 1:
                line += f" {progress.done:,} of {progress.total:,}"
            if progress.done > done_then:
                rate = (progress.done - done_then) / (now - started)
                minutes, seconds = divmod(round((progress.total - progress.done) / rate), 60)
                line += f", {minutes}:{seconds:02d} left"
            self._drawn = sys.stderr.isatty()
            self._next_line = now + (0.1 if self._drawn else _LINE_EVERY_S)
            sys.stderr.write(f"\r\x1b[K{line[-79:]}" if self._drawn else f"{line}\n")
            sys.stderr.flush()

    def clear(self) -> None:
        if self._drawn:
            sys.stderr.write("\r\x1b[K")


def printable(text: str) -> str:
    """A user's text, with anything that a terminal would obey spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def show_outcomes(outcomes: Sequence["Outcome"]) -> None:
    """Print each slide's lines, and exit with the worst failure's status."""
    for outcome in outcomes:
        if outcome.error:
            see = f" See {outcome.output / 'overview.png'}" if outcome.output else ""
            print(printable(f"{outcome.path}: {outcome.error}{see}"), file=sys.stderr)
            continue
        lines = [*_verdict(outcome.result), *outcome.notes, str(outcome.output)]
        print("\n  ".join(map(printable, [f"{outcome.name}: {lines[0]}", *lines[1:]])))
    if case := outcomes[0].case:
        print("\n  ".join(map(printable, [f"The case: {_words(case)}", *_reasons(case)])))
    if statuses := {outcome.error.exit_status for outcome in outcomes if outcome.error}:
        raise typer.Exit(min(statuses))


def _words(verdict: Any) -> str:
    from secondread.v1.result_pb2 import DECIDED, Status

    leaning = "" if verdict.status == DECIDED else "leaning "
    return f"{Status.Name(verdict.status)}{verdict.label and f', {leaning}{verdict.label}'}"


def _reasons(verdict: Any) -> list[str]:
    return [reason.message for reason in verdict.reasons]


def _verdict(result: "Result") -> Iterator[str]:
    if result.cores:
        for name, verdicts in ("cores", result.cores), ("patients", result.patients):
            counts = Counter(_words(verdict) for verdict in verdicts if verdict.status)
            if counts:
                parts = (f"{count} {verdict}" for verdict, count in sorted(counts.items()))
                yield f"{counts.total()} {name}: {'; '.join(parts)}"
    elif result.status:
        share = result.label and f" (probability {result.probabilities[result.label]:.2f})"
        yield _words(result) + share
        yield from _reasons(result)
    if result.synthetic:
        yield "SYNTHETIC: the model was trained on generated images, and says nothing of patients."


def show_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def show_metrics(metrics: Mapping[str, Any]) -> None:
    def figure(level: Mapping[str, Any], name: str) -> str:
        value, interval = level.get(name), level.get("intervals", {}).get(name)
        spread = (
            f" ({interval[0]:.2f}-{interval[1]:.2f})" if interval and None not in interval else ""
        )
        return "-" if value is None else f"{value:.3f}{spread}"

    figures = {"AUC": "auc", "accuracy": "accuracy", "balanced accuracy": "balanced_accuracy"}
    rows: list[list[object]] = [["method", "level", "n", *figures, "decided", "wrong"]]
    for method, levels in metrics.items():
        for name in sorted(levels, key="patient".__eq__):
            level, decided = levels[name], levels[name]["decided"]
            shown = (figure(level, key) for key in figures.values())
            rows.append([method, name, level["n"], *shown, decided["n"], decided["wrong"]])
    show_table(rows)
    print("Figures are for the forced call, with 95% intervals over patients.")
