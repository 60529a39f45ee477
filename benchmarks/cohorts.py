"""Verdicts on the public cohorts: within each laboratory, between them, and of the starter.

BACH is used if BENCH_BACH names the folder that `../shared/tools/lay_out_bach.py` wrote. Models use
the store's default encoder, so name a store that has one in SECONDREAD_STORE.
"""

import csv
import os
import sys
from itertools import permutations
from pathlib import Path
from typing import Any

from benchmarks.harness import (
    DATA,
    print_header,
    print_row,
    read_csv,
    scratch_session,
    with_interval,
)
from secondread.client.models import STARTER, STARTER_WITH_ENCODER
from secondread.client.session import Session

Rows = list[dict[str, str]]
BACH = os.environ.get("BENCH_BACH")
FOUR = ["normal", "benign", "insitu", "invasive"]


def rows_of(cohort: Path, label: str = "label") -> Rows:
    kept = ("slide", "patient", "mpp", "split")
    return [
        {"path": str(cohort.parent / row["path"]), "label": row[label]}
        | {name: row[name] for name in kept if name in row}
        for row in read_csv(cohort)
    ]


def halves(rows: Rows) -> tuple[Rows, Rows]:
    """By patient: the first half of each class's, by name, and the rest."""
    first = set()
    for label in {row["label"] for row in rows}:
        patients = sorted({row["patient"] for row in rows if row["label"] == label})
        first |= set(patients[: (len(patients) + 1) // 2])
    return [r for r in rows if r["patient"] in first], [
        r for r in rows if r["patient"] not in first
    ]


class Trials:
    def __init__(self, session: Session, folder: Path) -> None:
        self.session, self.folder = session, folder
        self.cohorts = {name: rows_of(DATA / name / "cohort.csv") for name in ("ucsb", "breakhis")}
        if BACH:
            self.cohorts["bach"] = rows_of(Path(BACH, "cohort.csv"), "cancer")

    def table(self, rows: Rows) -> Path:
        with (self.folder / "cohort.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return Path(file.name)

    def show(self, cases: str, rows: Rows, **options: Any) -> None:
        metrics, _ = self.session.evaluate(self.table(rows), self.folder / "out", **options)
        level = next(iter(metrics.values()))["slide"]
        decisions = (
            f"{name} {one['right']} / {one['wrong']} / {one['cases']}"
            for name, one in level["decisions"].items()
        )
        print_row(
            *(cases, with_interval(level, "auc"), with_interval(level, "balanced_accuracy")),
            *(
                "" if level.get(n) is None else f"{level[n]:.2f}"
                for n in ("sensitivity", "specificity")
            ),
            "; ".join(decisions),
            f"{level['turned_away']} / {level['n']}",
        )

    def bach(self) -> None:
        for name in ("low-to-high", "high-to-low") if BACH else ():
            cohort = Path(BACH or "", f"{name}.csv")
            self.show(f"`bach`, {name}, four classes", rows_of(cohort), positive=FOUR)
            self.show(f"`bach`, {name}, two classes", rows_of(cohort, "cancer"))

    def within(self) -> None:
        for name in ("ucsb", "breakhis"):
            self.show(f"`{name}`, 5 folds of patients", self.cohorts[name])

    def between(self) -> None:
        models = {name: self.session.train(self.table(rows)) for name, rows in self.cohorts.items()}
        for source, target in permutations(self.cohorts, 2):
            self.show(f"`{source}` to `{target}`", self.cohorts[target], model=models[source])
            first, second = halves(self.cohorts[target])
            calibrated = self.session.calibrate(models[source], self.table(first))
            self.show("The same, calibrated on half", second, model=calibrated)

    def starter(self) -> None:
        for name, model in (("no encoder", STARTER), ("the encoder", STARTER_WITH_ENCODER)):
            if BACH:
                self.show(f"The starter with {name}, on `bach`", self.cohorts["bach"], model=model)


def main() -> None:
    print_header(
        *("Cases", "AUC", "Balanced accuracy", "Sensitivity", "Specificity"),
        *("Decided rightly / wrongly / all", "Turned away"),
    )
    with scratch_session() as (session, folder):
        trials = Trials(session, folder)
        for part in sys.argv[1:] or ("bach", "within", "between", "starter"):
            getattr(trials, part)()


if __name__ == "__main__":
    main()
