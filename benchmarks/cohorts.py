"""Slide verdicts on the public cohorts, within each laboratory and from one to the other."""

import sys
from typing import Any

from benchmarks.harness import DATA, print_header, print_row, scratch_session, with_interval

METHODS = sys.argv[1:] or ["auto"]


def show(method: str, cases: str, level: dict[str, Any]) -> None:
    decided = level["decided"]
    print_row(
        *(method, cases, with_interval(level, "auc"), with_interval(level, "balanced_accuracy")),
        f"{level['accuracy']:.3f}",
        f"{decided['wrong']} / {decided['n']} / {level['n']}",
        decided["confusion"][1][0],
        level["statuses"]["cannot_assess"],
    )


def main() -> None:
    cohorts = {name: DATA / name / "cohort.csv" for name in ("ucsb", "breakhis")}
    print_header(
        *("Method", "Cases", "AUC", "Balanced accuracy", "Accuracy", "Wrong / decided / total"),
        *("Malignant decided benign", "Cannot assess"),
    )
    with scratch_session() as (session, folder):
        for method in METHODS:
            for name, cohort in cohorts.items():
                metrics, _ = session.evaluate(cohort, folder, methods=method)
                show(method, f"`{name}`, 5 folds of patients", metrics[method]["slide"])
            for source, target in ("breakhis", "ucsb"), ("ucsb", "breakhis"):
                session.train(cohorts[source], folder / "model", method=method)
                metrics, _ = session.evaluate(cohorts[target], folder, model=folder / "model")
                show(method, f"`{source}` to `{target}`", metrics["model"]["slide"])


if __name__ == "__main__":
    main()
