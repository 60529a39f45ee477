"""What commands print: progress on standard error, and results on standard output."""

import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

import secondread
from secondread.errors import SecondreadError

if TYPE_CHECKING:
    from secondread.client.outcomes import Outcomes
    from secondread.client.session import Session
    from secondread.v1.jobs_pb2 import Job

_QUIET_FOR_S = 2
_LINE_EVERY_S = 10


@contextmanager
def session(server: str | None, store: str | None, ray: str | None = None) -> Iterator["Session"]:
    progress = _Progress()
    try:
        with secondread.connect(
            server, store=store, ray=ray, progress=progress.tell, fallback_mpp=_fallback_mpp()
        ) as opened:
            yield opened
    finally:
        progress.clear()


def _fallback_mpp() -> float | None:
    text = os.environ.get("SECONDREAD_MPP", "").strip()
    try:
        return float(text) if text else None
    except ValueError:
        raise SecondreadError("SECONDREAD_MPP must be a number, such as 0.25, or unset.") from None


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


def show_lines(lines: Iterable[object]) -> None:
    """A heading, and the rest indented under it."""
    print("\n  ".join(printable(str(line)) for line in lines))


def show_outcomes(outcomes: "Outcomes") -> None:
    """Print each slide's lines, and exit with the worst failure's status."""
    from secondread.client.wording import result_lines, verdict_lines

    if len(outcomes) > 1 and outcomes[0].result.status:
        show_lines([f"All {len(outcomes):,} slides: {outcomes.out / 'index.html'}"])
    for outcome in outcomes:
        if outcome.error:
            see = f" See {outcome.output / 'overview.png'}" if outcome.output else ""
            print(printable(f"{outcome.path}: {outcome.error}{see}"), file=sys.stderr)
            continue
        first, *rest = *result_lines(outcome.result), *outcome.notes, str(outcome.output)
        show_lines([f"{outcome.name}: {first}", *rest])
    slides = Counter(outcome.patient for outcome in outcomes)
    joint = {f"Patient {name}": one for name, one in outcomes.patients.items() if slides[name] > 1}
    for name, verdict in (joint | {"The case": outcomes[0].case}).items():
        if verdict:
            first, *rest = verdict_lines(verdict)
            show_lines([f"{name}: {first}", *rest])
    for note in outcomes.notes:
        show_lines([note])
    if statuses := {outcome.error.exit_status for outcome in outcomes if outcome.error}:
        raise typer.Exit(min(statuses))


def show_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
