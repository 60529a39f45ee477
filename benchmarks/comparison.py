"""The array paper's table: its nine classifiers on Leung-Malik histograms, K = 4,000.

Each column is one `secondread evaluate` with nine `--method` options, on five folds of patients.
"""

from benchmarks.harness import DATA, print_header, print_row, scratch_session, with_interval
from secondread.methods import METHODS

ON_TEXTONS = [name for name, features in METHODS.items() if features == ("textons",)]
SAMPLE_PX = 8192


def main() -> None:
    three = "benign,mucinous_or_papillary,ductal_or_lobular"
    columns = {
        "`ucsb`": ("ucsb", {}),
        "`breakhis`": ("breakhis", {"sample_px": SAMPLE_PX}),
        "`breakhis`, `three_class`": (
            "breakhis",
            {"sample_px": SAMPLE_PX, "label": "three_class", "positive": three},
        ),
    }
    with scratch_session() as (session, folder):
        results = [
            session.evaluate(DATA / name / "cohort.csv", folder, methods=ON_TEXTONS, **options)[0]
            for name, options in columns.values()
        ]
    print("Slide accuracy; balanced accuracy with its interval.")
    print_header("Method", *columns)
    for method in ON_TEXTONS:
        levels = [metrics[method]["slide"] for metrics in results]
        cells = (f"{x['accuracy']:.2f}; {with_interval(x, 'balanced_accuracy')}" for x in levels)
        print_row(f"`{method}`", *cells)


if __name__ == "__main__":
    main()
