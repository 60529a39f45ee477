"""Ten-fold accuracy on the classic multiple-instance sets, beside a published figure.

The MIL-SVM's costs are chosen inside each training fold, from 3 x 3 pairs by three inner folds,
which keeps the run short: these sets have 166 to 230 features.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_val_score
from threadpoolctl import threadpool_limits

from secondread_classifier.bags import Bags
from secondread_classifier.learners.svm import MilSVM

ATTENTION_MIL = {"musk1": 0.892, "musk2": 0.858, "elephant": 0.868}  # Ilse et al. 2018
COSTS = (0.1, 1.0, 10.0)


def read(path: Path) -> tuple[Bags, np.ndarray]:
    """Each row is a label, a bag's number and the features."""
    table = np.loadtxt(path, delimiter=",")
    bags = [table[table[:, 1] == bag] for bag in np.unique(table[:, 1])]
    return Bags.of([bag[:, 2:] for bag in bags]), np.array([bag[:, 0].max() > 0 for bag in bags])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(ATTENTION_MIL))
    parser.add_argument("--data", type=Path, default=Path("../shared/data/mil"))
    arguments = parser.parse_args()
    print("| Set | Bags | `mil-svm` (± standard error) | Attention MIL, published |")
    print("| --- | --- | --- | --- |")
    for name in arguments.sets:
        bags, labels = read(arguments.data / f"{name}.csv.gz")
        folds = StratifiedKFold(10, shuffle=True, random_state=0)
        scores = cross_val_score(MilSVM(COSTS, COSTS, folds=3), bags, labels, cv=folds)
        accuracy = f"{scores.mean():.3f} ± {scores.std(ddof=1) / np.sqrt(10):.3f}"
        print(f"| {name} | {len(bags)} | {accuracy} | {ATTENTION_MIL[name]} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
