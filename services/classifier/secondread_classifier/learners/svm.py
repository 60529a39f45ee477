"""The MIL-SVM of Dundar et al. (2011), equation 6, and the two SVMs that it is compared with.

All three alternate between the convex step in `hinge` and a choice of what each region's hinge
loss costs. That choice bounds the true loss from above and touches it at the current w, so the
objective never rises. Arrays hold many problems at once, one a column: the folds of a search.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np

from secondread.arrays import FloatArray, IntArray
from secondread_classifier.learners.base import (
    FittedStep,
    HeldOut,
    Lesson,
    Search,
    StepLearner,
    borderline,
    unit_range,
)
from secondread_classifier.learners.hinge import Exact, solve_many
from secondread_classifier.linear import Linear, Pooling
from secondread_classifier.ranks import auc

GRID = (0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)
TOLERANCE = 1e-3  # the relative fall in the objective below which alternation ends
MAX_ROUNDS = 30
SEARCH_BUDGET = 100_000  # folds x regions; a larger cohort holds out several patients at a time

Solver = Callable[[FloatArray, FloatArray], FloatArray]


class MilProblem:
    """Equation 6 on one cohort. Costs are (bags, problems): C+ or C-, and 0 if held out."""

    def __init__(self, lesson: Lesson, scaled: FloatArray) -> None:
        self.bags, self.scaled = lesson.bags, scaled
        self.positive = lesson.labels == 1
        self.signs = np.where(self.positive, 1.0, -1.0)[self.bags.owners, None]
        self.rows = self.signs * np.column_stack([scaled, np.ones(len(scaled))])
        self.bounds = np.append(self._group_starts(), len(scaled))

    def _group_starts(self) -> IntArray:
        """A negative bag has one loss, its worst region's (equation 3)."""
        return np.union1d(self.bags.starts, np.flatnonzero(self.signs > 0))

    def _positive_losses(self, margins: FloatArray) -> FloatArray:
        return np.maximum(1 - self.bags.max(margins), 0)

    def _losses(self, margins: FloatArray) -> FloatArray:
        negative = np.maximum(1 + self.bags.max(-margins), 0)
        return np.where(self.positive[:, None], self._positive_losses(margins), negative)

    def _top(self, scores: FloatArray) -> FloatArray:
        top = (scores == self.bags.max(scores)[self.bags.owners]).astype(float)
        return np.asarray(top / self.bags.sum(top)[self.bags.owners])

    def _mix(self, margins: FloatArray) -> FloatArray:
        """λ: with w fixed, the best convex combination is the top-scoring region."""
        return self._top(margins)

    def _first_mix(self, costs: FloatArray) -> FloatArray:
        """The region furthest along the direction in which the two classes' bags differ.

        A bag is summed up by its mean and its midrange, which a single odd region still moves.
        Uniform λ would put a bag with a small lesion among the negatives, where w = 0 is best.
        """
        bags, scaled = self.bags, self.scaled
        midrange = (bags.max(scaled) - bags.max(-scaled)) / 2
        summary = bags.sum(scaled) / bags.sizes[:, None] + midrange
        sides = [(costs > 0) & (self.positive == side)[:, None] for side in (True, False)]
        contrast = sides[0] / sides[0].sum(axis=0) - sides[1] / sides[1].sum(axis=0)
        taught = (costs > 0) / (bags.sizes @ (costs > 0))
        variance = bags.sum(scaled**2).T @ taught - (bags.sum(scaled).T @ taught) ** 2
        return self._top(scaled @ (summary.T @ contrast / (variance + 1e-9)))

    def alternate(
        self, solve: Solver, costs: FloatArray, guess: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """(problems, features + 1) solutions, and the (rounds, problems) objective."""
        solutions = np.tile(guess, (costs.shape[1], 1))
        mix, live = self._first_mix(costs), np.arange(costs.shape[1])
        history = [np.full(len(live), np.inf)]
        while len(live) and len(history) <= MAX_ROUNDS:
            own = costs[:, live]
            weights = (own[self.bags.owners] * np.where(self.signs > 0, mix, 1))[self.bounds[:-1]]
            found = solutions[live] = solve(np.ascontiguousarray(weights.T), solutions[live])
            margins = self.rows @ found.T
            objective = history[-1].copy()
            objective[live] = (found[:, :-1] ** 2).sum(axis=1) / 2
            objective[live] += (own * self._losses(margins)).sum(axis=0)
            following = self._mix(margins)
            matters = (self.signs > 0) & (own[self.bags.owners] > 0)
            going = ((following != mix) & matters).any(axis=0)
            going &= objective[live] < (1 - TOLERANCE) * history[-1][live]
            mix, live = following[:, going], live[going]
            history.append(objective)
        return solutions, np.array(history[1:])


class FlatProblem(MilProblem):
    """Equation 1: every region has its bag's label and a loss of its own."""

    def _group_starts(self) -> IntArray:
        return np.arange(len(self.scaled))

    def _losses(self, margins: FloatArray) -> FloatArray:
        return self.bags.sum(np.maximum(1 - margins, 0))

    def _mix(self, margins: FloatArray) -> FloatArray:
        return np.ones_like(margins)

    def _first_mix(self, costs: FloatArray) -> FloatArray:
        return np.ones((len(self.scaled), costs.shape[1]))


class AndOrProblem(MilProblem):
    """A positive bag's loss is the geometric mean of its regions' hinge losses.

    Like their product it vanishes when any one does, and it stays finite in a large bag. It is
    concave, so its tangent is the bound that alternation needs.
    """

    FLOOR = 1e-3

    def _hinges(self, margins: FloatArray) -> FloatArray:
        return np.maximum(1 - margins, 0) + self.FLOOR

    def _positive_losses(self, margins: FloatArray) -> FloatArray:
        return np.exp(self.bags.sum(np.log(self._hinges(margins))) / self.bags.sizes[:, None])

    def _mix(self, margins: FloatArray) -> FloatArray:
        per_region = self._positive_losses(margins) / self.bags.sizes[:, None]
        return per_region[self.bags.owners] / self._hinges(margins)


class MilSVM(StepLearner):
    """Equation 6, with C+ and C- chosen by the AUC of patients left out one at a time.

    `objectives_` holds the last fit's objective after each round.
    """

    problem: type[MilProblem] = MilProblem

    def __init__(
        self,
        c_positive: Sequence[float] = GRID,
        c_negative: Sequence[float] = GRID,
        folds: int = 100,
        seed: int = 0,
    ) -> None:
        self.c_positive = c_positive
        self.c_negative = c_negative
        self.folds = folds
        self.seed = seed

    def _fit_step(self, lesson: Lesson) -> FittedStep:
        scaling = unit_range(lesson.bags)
        problem = self.problem(lesson, scaling(lesson.bags))
        costs, scores, search = self.select(problem, lesson)
        solver = Exact(problem.rows, problem.bounds)
        (u,), history = problem.alternate(solver, costs, np.zeros(problem.rows.shape[1]))
        self.objectives_ = history[:, 0]
        reference = borderline(problem.scaled, problem.scaled @ u[:-1] + u[-1], lesson)
        model = Linear(scaling, u[:-1], float(u[-1]), reference, Pooling.MAX)
        return FittedStep(model, HeldOut(scores, scores), [search])

    def select(self, problem: MilProblem, lesson: Lesson) -> tuple[FloatArray, FloatArray, Search]:
        """The best pair's (bags, 1) costs and held-out scores. Ties go to the lower hinge loss."""
        bags, positive = lesson.bags, problem.positive
        count = min(self.folds, max(5, SEARCH_BUDGET // len(problem.rows)))
        held = np.array(lesson.folds(self.seed, count), bool).reshape(-1, len(bags)).T
        bag, fold = np.nonzero(held)
        solve = partial(solve_many, problem.rows, problem.bounds)
        guess = np.zeros(problem.rows.shape[1])
        trials = []
        for high, low in product(self.c_positive, self.c_negative):
            costs = np.where(positive, float(high), float(low))[:, None]
            (guess,), _ = problem.alternate(solve, costs, guess)
            solutions, _ = problem.alternate(solve, costs * ~held, guess)
            scores = np.full(len(bags), np.nan)
            scores[bag] = bags.max(problem.signs * (problem.rows @ solutions.T))[bag, fold]
            # Where w = 0 the scores differ only by the solver's error, which must not be ranked.
            area = np.nan_to_num(auc(scores[bag].round(3), positive[bag]), nan=0.5)
            hinge = np.maximum(1 - np.where(positive, scores, -scores), 0)
            loss = sum(np.nansum(hinge[side]) / side.sum() for side in (positive, ~positive))
            trials.append((float(area), -loss, f"{high:g}, {low:g}", costs, scores))
        _, _, name, costs, scores = max(trials, key=lambda trial: (round(trial[0], 9), trial[1]))
        names, areas = [trial[2] for trial in trials], [trial[0] for trial in trials]
        return costs, scores, Search("C+, C-", "AUC", names, areas, name)


class LinearSVM(MilSVM):
    """The ordinary SVM on regions. A bag is positive if any region is."""

    problem = FlatProblem


class AndOrSVM(MilSVM):
    """Every region of a negative bag must be negative, and any of a positive one positive."""

    problem = AndOrProblem
