from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from secondread_classifier.learners.conformal import cutoff, rank
from secondread_classifier.model import COLUMNS, stack
from secondread_classifier.novelty import MORPHOLOGY
from secondread_classifier.packing import pack, unpack
from secondread_classifier.training import LEARNERS
from secondread_classifier.verdicts import Calibration, Cause, patients_needed


@pytest.fixture(scope="module")
def model(simulate):
    """Trained on slides of 16 fields, all of them malignant in a malignant slide."""
    return simulate(44, 16, effect=3).train(features="nuclear").model


def causes(verdict):
    return {cause for cause, _ in verdict.bag.doubts}


def altered(bag, rows=slice(None), **shifts):
    values = bag.values.copy()
    for name, shift in shifts.items():
        values[rows, COLUMNS.index(name)] += shift
    return replace(bag, values=values)


@pytest.mark.parametrize("method", LEARNERS)
def test_every_method_learns_three_classes_and_survives_saving(simulate, method, monkeypatch):
    monkeypatch.setattr("secondread_classifier.learners.boosting.ROUNDS", 3)
    model = simulate(15, 2, effect=5, classes=3).train(method).model
    new = simulate(30, 2, effect=5, classes=3, seed=1)
    labels, _, probabilities = new.judged_by(unpack(*pack(model)))
    assert (labels == new.labels).mean() >= 0.8
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(probabilities, new.judged_by(model)[2])
    assert model.judge(new.bags[1], explain=True).explanations[0].text


@pytest.mark.parametrize("method", ["mil-svm", "mil-rvm", "bayes", "adaboost", "chi2-svm"])
@pytest.mark.parametrize("patients", [2, 3])
def test_a_tiny_cohort_of_identical_slides_trains_and_never_decides(simulate, method, patients):
    cohort = simulate(patients, 1)
    cohort.bags[:] = [cohort.bags[0]] * patients
    model = unpack(*pack(cohort.train(method).model))
    _, decided, probabilities = cohort.judged_by(model)
    assert not decided.any()
    np.testing.assert_allclose(probabilities, 0.5, atol=0.1)


@pytest.mark.parametrize(("patients", "rate"), [(19, 0.05), (200, 0.05), (4, 0.2), (30, 0.2)])
def test_the_cutoff_keeps_its_rate_on_average_over_training_cohorts(patients, rate):
    draws = np.random.default_rng(0).random((300, patients))
    errors = [cutoff(scores, np.arange(patients), rate) for scores in draws]
    assert patients_needed(rate) <= patients
    assert np.mean(errors) <= rate * 1.1
    assert rank(patients, rate) == 1 or np.mean(np.array(errors) <= rate) >= 0.75


def test_a_class_with_too_few_patients_is_never_ruled_out(simulate):
    trained, new = simulate(36, effect=4, slides=2).train(), simulate(20, effect=4, seed=1)
    _, decided, _ = new.judged_by(trained.model)
    assert "takes 19 malignant patients, and it was calibrated on 18" in trained.notes[-1]
    assert decided[1::2].all()
    assert not decided[0::2].any()
    assert causes(trained.model.judge(new.bags[0])) >= {Cause.FEW_PATIENTS}


@pytest.mark.parametrize("method", ["rvm", "bayes"])
def test_one_malignant_field_bars_benign_even_if_training_had_no_small_lesion(simulate, method):
    model = simulate(44, 16, effect=3).train(method).model
    new = simulate(40, 30, effect=3, lesions=1, seed=1)
    labels, decided, _ = new.judged_by(model)
    assert not (decided & (labels == 0))[1::2].any()
    assert decided[0::2].mean() >= 0.5


def test_regions_of_another_kind_or_number_need_review(simulate, model):
    usual = simulate(2, 16, effect=3, seed=1).bags[1]
    assert not model.judge(usual).bag.doubts
    sized = [simulate(2, count, effect=3, seed=1).bags[1] for count in (2, 100)]
    for bag in (replace(usual, kind=1), *sized):
        verdict = model.judge(bag)
        assert (verdict.bag.assessed, verdict.bag.label) == (True, 1)
        assert Cause.OTHER_REGIONS in causes(verdict)


HAEMATOXYLIN_ALONE = {"nuclear_blueness": 0.17, "surround_pinkness": -0.14}


@pytest.mark.parametrize(
    "shifts",
    [
        HAEMATOXYLIN_ALONE,
        {"nuclear_blueness": -0.3, "surround_pinkness": -0.16},
        {"hue_variation": 0.3},
        {"nuclear_contrast": -0.38},
        dict.fromkeys(MORPHOLOGY[::2], 20),
    ],
)
def test_unfamiliar_input_cannot_be_assessed(simulate, model, shifts):
    verdict = model.judge(altered(simulate(1, 16, seed=1).bags[0], **shifts))
    assert not verdict.bag.assessed
    assert causes(verdict) == {Cause.UNFAMILIAR}


def test_a_model_knows_just_the_stains_of_its_cohort(simulate):
    cohort, (usual,) = simulate(8), simulate(1, seed=1).bags
    stains = [usual, altered(usual, **HAEMATOXYLIN_ALONE), altered(usual, surround_pinkness=-0.2)]
    for bags, expected in ((range(4), [True, True, False]), (range(4, 8), [False, True, False])):
        for index in bags:
            cohort.bags[index] = altered(cohort.bags[index], **HAEMATOXYLIN_ALONE)
        model = cohort.train().model
        assert [model.judge(bag).bag.assessed for bag in stains] == expected


def test_another_laboratorys_colour_gives_the_same_leaning_and_no_decision(simulate, model):
    (bag,) = simulate(1, 16, seed=1).bags
    verdict = model.judge(altered(bag, nuclear_blueness=0.2, nuclear_contrast=0.3, grey_mean=30))
    assert verdict.bag.assessed
    np.testing.assert_array_equal(verdict.bag.probabilities, model.judge(bag).bag.probabilities)
    assert causes(verdict) == {Cause.SOURCE}


def test_a_region_refused_as_unfamiliar_still_bars_benign(simulate, model):
    (bag,) = simulate(1, 16, seed=1).bags
    assert not model.judge(bag).bag.doubts
    verdict = model.judge(altered(bag, 3, area_um2_median=20, hue_variation=0.3))
    assert np.flatnonzero(verdict.refused).tolist() == [3]
    assert verdict.bag.assessed
    assert causes(verdict) == {Cause.UNCERTAIN}


def test_contributions_add_up_to_the_score(simulate, model):
    (step,), bags = model.scorer.steps, stack(simulate(2, seed=1).bags, MORPHOLOGY, 0)
    added = step.contributions(bags).sum(axis=1)
    np.testing.assert_allclose(
        added + step.reference @ step.weights + step.bias, step.regions(bags)
    )


@given(st.lists(st.floats(-1e4, 1e4), min_size=1, max_size=4))
def test_probabilities_sum_to_one_and_the_worst_class_follows_its_own_step(scores):
    steps = len(scores)
    logs = Calibration(np.ones(steps), np.zeros(steps)).log_probabilities(np.array([scores]))[0]
    assert np.exp(logs).sum() == pytest.approx(1)
    assert logs[-1] == pytest.approx(-np.logaddexp(0, -scores[-1]))
