"""Model selection at the size of Dundar et al.: 62 patients, 327 regions, 36 pairs of costs.

The peer is scikit-learn's linear SVC on the same grid and folds. It solves one flat problem a
fold, where the MIL-SVM alternates through several.
"""

import time
from itertools import product

import numpy as np
from sklearn import config_context
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from secondread_classifier.bags import Bags
from secondread_classifier.learners.base import unit_range
from secondread_classifier.learners.svm import GRID, LinearSVM, MilSVM

PATIENTS, REGIONS, ACTIONABLE = 62, 327, 37


def cohort(seed: int = 0) -> tuple[Bags, np.ndarray]:
    """Simulated features: four correlated statistics of three measurements, as in the paper.

    Half of an actionable slide's regions are lesions, and at least one.
    """
    rng = np.random.default_rng(seed)
    sizes = 1 + rng.multinomial(REGIONS - PATIENTS, np.full(PATIENTS, 1 / PATIENTS))
    labels = (np.arange(PATIENTS) < ACTIONABLE).astype(int)
    values = []
    for size, label in zip(sizes, labels, strict=True):
        measurements = rng.normal(0, 0.5, 3) + rng.normal(size=(size, 3))
        measurements[: label * (size + 1) // 2] += [1.5, -1.0, 1.0]
        values.append(np.repeat(measurements, 4, axis=1) + rng.normal(0, 0.5, (size, 12)))
    return Bags.of(values), labels


def stock(bags: Bags, labels: np.ndarray) -> float:
    scaled, targets, areas = unit_range(bags)(bags), labels[bags.owners], []
    with config_context(assume_finite=True, skip_parameter_validation=True):
        for high, low in product(GRID, GRID):
            machine, scores = SVC(kernel="linear", class_weight={1: high, 0: low}), []
            for patient in range(PATIENTS):
                held = bags.owners == patient
                machine.fit(scaled[~held], targets[~held])
                scores.append(machine.decision_function(scaled[held]).max())
            areas.append(roc_auc_score(labels, scores))
    return max(areas)


def main() -> None:
    bags, labels = cohort()
    MilSVM([1.0], [1.0]).fit(bags, labels)  # loads the compiled kernels
    runs = {
        "scikit-learn `SVC`": lambda: stock(bags, labels),
        "`mil-svm`": lambda: max(MilSVM().fit(bags, labels).searches_[0].results),
        "`linear-svm`": lambda: max(LinearSVM().fit(bags, labels).searches_[0].results),
    }
    print("| Model selection, 36 pairs x 62 folds | CPU-s | Speed | Best held-out AUC |")
    print("| --- | --- | --- | --- |")
    seconds = []
    for name, run in runs.items():
        start = time.process_time()
        area = run()
        seconds.append(time.process_time() - start)
        print(f"| {name} | {seconds[-1]:.2f} | {seconds[0] / seconds[-1]:.1f}x | {area:.3f} |")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
