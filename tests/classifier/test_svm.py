import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

from secondread_classifier.bags import Bags
from secondread_classifier.learners.base import Lesson, unit_range
from secondread_classifier.learners.hinge import Exact, solve_many
from secondread_classifier.learners.rvm import RVM, MilRVM
from secondread_classifier.learners.svm import AndOrSVM, LinearSVM, MilProblem, MilSVM

seeds = st.integers(0, 10_000)
costs = st.sampled_from([0.01, 0.3, 10.0, 1000.0])


def planted(seed, count=40, regions=8, shift=2.0):
    """Odd bags have one region shifted along feature 0."""
    rng = np.random.default_rng(seed)
    values = [rng.normal(size=(rng.integers(1, regions + 1), 5)) for _ in range(count)]
    for bag in values[1::2]:
        bag[0, 0] += shift
    return Bags.of(values), np.arange(count) % 2


@pytest.mark.parametrize("learner", [MilSVM, AndOrSVM])
@settings(max_examples=8)
@given(seeds, costs, costs)
def test_objective_never_rises(learner, seed, high, low):
    objectives = learner([high], [low], folds=2).fit(*planted(seed)).objectives_
    assert (np.diff(objectives) <= 1e-6 * objectives[0]).all()


def test_objective_is_equation_6_and_alternation_lowers_it():
    bags, labels = planted(1, shift=1.5)
    fitted = MilSVM([2.0], [3.0]).fit(bags, labels)
    top, (model,) = fitted.decision_function(bags), fitted.scorer_.steps
    losses = np.where(labels == 1, 2.0 * np.maximum(1 - top, 0), 3.0 * np.maximum(1 + top, 0))
    assert fitted.objectives_[-1] == pytest.approx(model.weights @ model.weights / 2 + losses.sum())
    assert fitted.objectives_[-1] < fitted.objectives_[0]


@pytest.mark.parametrize("learner", [MilSVM, LinearSVM, AndOrSVM])
def test_with_one_region_a_slide_it_is_a_linear_svm(learner):
    bags, labels = planted(0, count=60, regions=1)
    fitted = learner([3.0], [1.0], folds=2).fit(bags, labels)
    scaled = unit_range(bags)(bags)
    stock = SVC(kernel="linear", class_weight={1: 3.0, 0: 1.0}, tol=1e-8).fit(scaled, labels)
    assert (scaled.min(), scaled.max()) == pytest.approx((-1, 1))
    np.testing.assert_allclose(
        fitted.decision_function(bags), stock.decision_function(scaled), atol=1e-3
    )


@given(seeds, costs, costs)
@settings(max_examples=20)
def test_the_search_solver_reaches_the_optimum_of_cvxpy_from_any_guess(seed, high, low):
    bags, labels = planted(seed)
    problem = MilProblem(Lesson(bags, labels, np.arange(40)), unit_range(bags)(bags))
    rng, starts = np.random.default_rng(seed), problem.bounds[:-1]
    cost = np.where(problem.signs[starts, 0] > 0, high, low) * (rng.random(len(starts)) < 0.6)
    guess = rng.normal(0, 3, (1, 6))
    (fast,) = solve_many(problem.rows, problem.bounds, cost[None], guess)
    (exact,) = Exact(problem.rows, problem.bounds)(cost[None], guess)

    def objective(u):
        losses = np.maximum(np.maximum.reduceat(1 - problem.rows @ u, starts), 0)
        return u[:-1] @ u[:-1] / 2 + cost @ losses

    assert objective(fast) == pytest.approx(objective(exact), rel=1e-4)


def test_a_large_problem_gives_the_model_that_all_its_rows_would(monkeypatch):
    bags, labels = planted(0, regions=30, shift=5)
    whole = MilSVM([10.0], [3.0], folds=2).fit(bags, labels).decision_function(bags)
    monkeypatch.setattr("secondread_classifier.learners.hinge.WHOLE", 10)
    part = MilSVM([10.0], [3.0], folds=2).fit(bags, labels).decision_function(bags)
    np.testing.assert_allclose(part, whole, atol=1e-3)


def test_held_out_scores_are_those_of_a_fit_without_the_patient():
    bags, labels = planted(3, count=24)
    patients = np.arange(24) // 2
    held_out = MilSVM([10.0], [10.0]).fit(bags, labels, patients).held_out_.pooled[:, 0]
    scaled = unit_range(bags)(bags)
    for patient in range(3):
        rest = Lesson(bags, labels, patients)[patients != patient]
        problem = MilProblem(rest, scaled[patients[bags.owners] != patient])
        solver = Exact(problem.rows, problem.bounds)
        (u,), _ = problem.alternate(solver, np.full((22, 1), 10.0), np.zeros(6))
        expected = bags.max(scaled @ u[:-1] + u[-1])[patients == patient]
        np.testing.assert_allclose(held_out[patients == patient], expected, atol=0.01)


def test_the_pair_with_the_best_held_out_auc_is_chosen_from_36():
    bags, labels = planted(0, count=24)
    fitted = MilSVM().fit(bags, labels)
    (search,) = fitted.searches_
    assert len(set(search.tried)) == 36
    assert search.results[search.tried.index(search.chosen)] == pytest.approx(max(search.results))
    assert roc_auc_score(labels, fitted.held_out_.pooled[:, 0]) == pytest.approx(
        max(search.results), abs=0.01
    )


def lesion_beside_a_decoy(seed):
    """One region in twenty is the lesion. The tissue around it leans the other way."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(40, 20, 4))
    values[1::2, :, 0] -= 1
    values[1::2, 7, 0] += 9
    return Bags.of(list(values)), np.arange(40) % 2


def test_a_planted_region_is_found_where_a_flat_svm_misses_it():
    multiple, flat = MilSVM(), LinearSVM(folds=5)
    bags, labels = lesion_beside_a_decoy(1)
    for learner in (multiple, flat):
        learner.fit(*lesion_beside_a_decoy(0))
    found = [bags.argmax(m.scorer_.regions(bags)[:, 0]) - bags.starts for m in (multiple, flat)]
    assert (found[0][labels == 1] == 7).all()
    assert multiple.score(bags, labels) >= 0.95
    assert (found[1][labels == 1] == 7).mean() < 0.5


def test_the_noisy_or_model_beats_the_flat_one_on_planted_regions():
    old, new = (planted(seed, count=100, regions=20, shift=5) for seed in (0, 1))
    assert MilRVM().fit(*old).score(*new) >= 0.9 > RVM().fit(*old).score(*new)


def test_the_relevance_vector_machine_drops_useless_features():
    weights = RVM().fit(*planted(0, count=200, regions=1)).scorer_.steps[0].weights
    assert weights[0] > 1
    assert (weights[1:] == 0).sum() >= 2


def test_scikit_learn_can_clone_split_and_score_a_learner():
    learner = clone(MilSVM([10.0], [10.0], folds=2))
    assert cross_val_score(learner, *planted(0, shift=6), cv=3, scoring="roc_auc").mean() > 0.95
