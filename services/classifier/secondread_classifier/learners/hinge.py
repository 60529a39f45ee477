"""The convex step of the three linear SVMs.

    minimise over u = (w, w0):   |w|² / 2  +  Σ_g cost_g · max(0, max_{r in g} 1 - row_r · u)

A row is a region's (x, 1) times its label, ±1. A group is a run of rows that share one loss.
`Exact` states this in cvxpy, and gives every model that is kept. Model selection needs the same
step some ten thousand times, so `solve_many` has an interior-point method of its own, which the
tests hold to cvxpy's answers.
"""

import cvxpy as cp
import numpy as np

from secondread.arrays import BoolArray, FloatArray, IntArray, kernel
from secondread.errors import Code, SecondreadError

NEAR = 0.3  # a row this close to setting its group's loss joins the working set
WHOLE = 1000  # rows
GAP = 1e-6  # the duality gap at which a solve ends, relative to the objective


class Exact:
    """The step in cvxpy, with the costs as parameters. `bounds` (groups + 1,) delimits the groups.

    Up to WHOLE rows it is compiled once. A larger problem is mostly rows that set no loss, so it
    is compiled on those near the margin, and again whenever another turns out to matter.
    """

    def __init__(self, rows: FloatArray, bounds: IntArray) -> None:
        self._rows, self._bounds = rows, bounds
        self._groups = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        self._working, self._compiled = np.full(len(rows), len(rows) <= WHOLE), 0

    def __call__(self, costs: FloatArray, guesses: FloatArray) -> FloatArray:
        """(problems, groups) costs to (problems, features + 1) solutions."""
        rows, bounds, working = self._rows, self._bounds, self._working
        solutions = guesses.copy() if working.all() else solve_many(rows, bounds, costs, guesses)
        for cost, u in zip(costs, solutions, strict=True):
            _widen(rows @ u, bounds, cost, working)
            u[:] = self._solve(cost)
            while _widen(rows @ u, bounds, cost, working):
                u[:] = self._solve(cost)
        return solutions

    def _compile(self) -> None:
        self._used, group = np.unique(self._groups[self._working], return_inverse=True)
        self._u = cp.Variable(self._rows.shape[1])
        self._costs = cp.Parameter(len(self._used), nonneg=True)
        losses = cp.Variable(len(self._used), nonneg=True)
        self._problem = cp.Problem(
            cp.Minimize(cp.sum_squares(self._u[:-1]) / 2 + self._costs @ losses),
            [losses[group] >= 1 - self._rows[self._working] @ self._u],
        )
        self._compiled = len(group)

    def _solve(self, cost: FloatArray) -> FloatArray:
        if self._compiled < self._working.sum():
            self._compile()
        self._costs.value = cost[self._used]
        self._problem.solve(solver=cp.CLARABEL, enforce_dpp=True, max_threads=1)
        if self._u.value is None:
            raise SecondreadError("The SVM's solver found no solution.", Code.INTERNAL)
        return np.asarray(self._u.value)


@kernel(fastmath=True, error_model="numpy")
def _factor(matrix: FloatArray) -> None:
    """Cholesky, in place in the lower triangle. LAPACK's call costs more than this at 13 x 13."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = rest / matrix[j, j] if j < i else np.sqrt(max(rest, 1e-12))


@kernel(fastmath=True, error_model="numpy")
def _substitute(factor: FloatArray, x: FloatArray) -> None:
    for i in range(len(x)):
        for k in range(i):
            x[i] -= factor[i, k] * x[k]
        x[i] /= factor[i, i]
    for i in range(len(x) - 1, -1, -1):
        x[i] /= factor[i, i]
        for k in range(i):
            x[k] -= factor[i, k] * x[i]


@kernel(fastmath=True, error_model="numpy")
def _interior_point(rows: FloatArray, group: IntArray, costs: FloatArray) -> FloatArray:
    """Mehrotra's predictor-corrector, with the losses eliminated from each Newton system.

    That leaves one equation a feature, whatever the number of rows. The constraints are
    slack = row · u + loss - 1 >= 0 with multiplier `dual`, and loss >= 0 with multiplier `spare`.
    """
    (n, d), m = rows.shape, len(costs)
    u, du = np.zeros(d), np.zeros(d)
    slack, dual, loss, spare = np.ones(n), np.zeros(n), np.full(m, 2.0), costs / 2
    ds, dd, dl, dp = np.zeros(n), np.zeros(n), np.zeros(m), np.zeros(m)
    mass, pull, mean, spread = np.zeros(m), np.zeros(m), np.zeros((m, d)), np.zeros((n + m, d))
    for r in range(n):
        mass[group[r]] += 1
    for r in range(n):
        dual[r] = spare[group[r]] / mass[group[r]]
    for _ in range(60):
        gap = np.dot(slack, dual) + np.dot(loss, spare)
        if gap < GAP * (np.dot(u[:-1], u[:-1]) + np.dot(costs, loss) + 1e-3):
            break
        # The Newton matrix is the weighted scatter of each group's rows, and 0, about their mean.
        mean[:] = 0
        for g in range(m):
            mass[g] = spare[g] / loss[g]
        for r in range(n):
            mass[group[r]] += dual[r] / slack[r]
        for r in range(n):
            share = dual[r] / slack[r] / mass[group[r]]
            for j in range(d):
                mean[group[r], j] += share * rows[r, j]
        for r in range(n):
            root = np.sqrt(dual[r] / slack[r])
            for j in range(d):
                spread[r, j] = root * (rows[r, j] - mean[group[r], j])
        for g in range(m):
            root = np.sqrt(spare[g] / loss[g])
            for j in range(d):
                spread[n + g, j] = root * mean[g, j]
        matrix = np.dot(spread.T, spread)
        for j in range(d - 1):
            matrix[j, j] += 1
        _factor(matrix)
        target, step = 0.0, 0.0
        for corrector in range(2):
            for j in range(d):
                du[j] = -u[j] if j < d - 1 else 0.0
            for g in range(m):
                dp[g] = corrector * (target - dl[g] * dp[g]) / loss[g]
                pull[g] = dp[g] - costs[g]
            for r in range(n):
                dd[r] = corrector * (target - ds[r] * dd[r]) / slack[r]
                pull[group[r]] += dd[r]
                for j in range(d):
                    du[j] += dd[r] * rows[r, j]
            for g in range(m):
                for j in range(d):
                    du[j] -= pull[g] * mean[g, j]
            _substitute(matrix, du)
            steepest = 1e-12
            for g in range(m):
                dl[g] = pull[g] / mass[g]
                for j in range(d):
                    dl[g] -= mean[g, j] * du[j]
                dp[g] -= spare[g] * (1 + dl[g] / loss[g])
                steepest = max(steepest, -dl[g] / loss[g], -dp[g] / spare[g])
            for r in range(n):
                ds[r] = dl[group[r]]
                for j in range(d):
                    ds[r] += rows[r, j] * du[j]
                dd[r] -= dual[r] * (1 + ds[r] / slack[r])
                steepest = max(steepest, -ds[r] / slack[r], -dd[r] / dual[r])
            step = min(1.0, 0.99 / steepest)
            reached = (1 - step) * gap + step**2 * (np.dot(ds, dd) + np.dot(dl, dp))
            target = (reached / gap) ** 3 * gap / (n + m)
        for j in range(d):
            u[j] += step * du[j]
        for r in range(n):
            slack[r], dual[r] = slack[r] + step * ds[r], dual[r] + step * dd[r]
        for g in range(m):
            loss[g], spare[g] = loss[g] + step * dl[g], spare[g] + step * dp[g]
    return u


@kernel(error_model="numpy")
def _widen(margins: FloatArray, bounds: IntArray, costs: FloatArray, working: BoolArray) -> bool:
    """Add the rows that nearly set a loss. True if the working set had understated any loss."""
    understated = False
    for g in range(len(costs)):
        if costs[g] > 0:
            worst, worst_seen = 1.0, 1.0
            for r in range(bounds[g], bounds[g + 1]):
                worst = min(worst, margins[r])
                worst_seen = min(worst_seen, margins[r]) if working[r] else worst_seen
            understated |= worst < worst_seen - 1e-6
            for r in range(bounds[g], bounds[g + 1]):
                working[r] |= margins[r] < worst + NEAR
    return understated


@kernel(error_model="numpy")
def solve_many(
    rows: FloatArray, bounds: IntArray, costs: FloatArray, guesses: FloatArray
) -> FloatArray:
    """(problems, groups) costs to (problems, features + 1) solutions.

    A guess only picks the rows to start with. Rows are added until none left out would raise a
    loss, so the answer is that of the whole problem.
    """
    solutions = np.empty_like(guesses)
    kept, group = np.empty_like(rows), np.empty(len(rows), np.int64)
    kept_costs = np.empty(costs.shape[1])
    for p in range(len(costs)):
        u, working = guesses[p], np.zeros(len(rows), np.bool_)
        _widen(np.dot(rows, u), bounds, costs[p], working)
        unsolved = True
        while unsolved:
            n = m = 0
            for g in range(len(bounds) - 1):
                before = n
                for r in range(bounds[g], bounds[g + 1]):
                    if working[r]:
                        for j in range(len(u)):
                            kept[n, j] = rows[r, j]
                        group[n], kept_costs[m] = m, costs[p, g]
                        n += 1
                m += n > before
            u = _interior_point(kept[:n], group[:n], kept_costs[:m])
            unsolved = _widen(np.dot(rows, u), bounds, costs[p], working)
        for j in range(len(u)):
            solutions[p, j] = u[j]
    return solutions
