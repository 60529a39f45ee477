from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from secondread.errors import SecondreadError
from secondread_classifier.folds import patient_folds
from secondread_classifier.packing import pack, unpack
from secondread_classifier.verdicts import Cause


@pytest.fixture(scope="module")
def model(simulate_squares):
    """Trained on small fields, which a lesion fills."""
    return simulate_squares(90, effect=5, classes=3, embedded=True).train().model


def with_columns(bag, rows=slice(None), **shifts):
    named = {name: values.copy() for name, values in bag.named.items()}
    for name, shift in shifts.items():
        named[name][rows] += shift
    return replace(bag, named=named)


def test_it_learns_three_classes_and_survives_saving(simulate_squares, model):
    new = simulate_squares(30, effect=5, classes=3, embedded=True, seed=1)
    labels, decided, probabilities = new.judged_by(unpack(*pack(model)))
    np.testing.assert_array_equal(labels, new.labels)
    assert decided.mean() >= 0.7
    np.testing.assert_array_equal(probabilities, new.judged_by(model)[2])


def test_it_can_learn_from_an_embedding_alone(simulate_squares):
    model = simulate_squares(20, effect=3, embedded=True).train(features="embedding").model
    new = simulate_squares(20, effect=3, embedded=True, seed=1)
    np.testing.assert_array_equal(new.judged_by(model)[0], new.labels)
    ((_, explanation),) = model.judge(new.bags[1], [np.arange(4)], explain=True).regions
    assert explanation.appearance == pytest.approx(1)
    with pytest.raises(SecondreadError, match="reads 24 numbers"):
        model.judge(simulate_squares(1).bags[0])


def test_a_model_reads_only_the_columns_that_it_names(simulate_squares, model):
    (bag,) = simulate_squares(1, embedded=True, seed=1).bags
    later = replace(bag, named={"a_new_feature": np.ones(len(bag)), **bag.named})
    np.testing.assert_array_equal(model.judge(later).suspicion, model.judge(bag).suspicion)


@pytest.mark.parametrize("patients", [2, 3])
def test_a_tiny_cohort_of_identical_slides_trains_and_never_decides(simulate_squares, patients):
    cohort = simulate_squares(patients, 1)
    cohort.bags[:] = [with_columns(cohort.bags[0], nuclei=20)] * patients
    _, decided, probabilities = cohort.judged_by(unpack(*pack(cohort.train().model)))
    assert not decided.any()
    np.testing.assert_allclose(probabilities, 0.5, atol=0.1)


def test_both_error_rates_hold_on_2000_simulated_patients(simulate_squares):
    """The classes overlap, and each patient has two slides, either of which may be miscalled."""
    cohorts = {"side": 2, "effect": 0.45, "slides": 2}
    model = simulate_squares(300, **cohorts).train().model
    new = simulate_squares(2000, seed=1, **cohorts)
    labels, decided, probabilities = new.judged_by(model)
    wronged = (decided & (labels != new.labels)).reshape(2000, 2).any(axis=1)
    assert (labels != new.labels).mean() > 0.15
    assert wronged[1::2].mean() <= 0.05
    assert wronged[0::2].mean() <= 0.20
    assert decided.mean() > 0.3
    for low in (0.0, 0.25, 0.5, 0.75):
        band = (probabilities[:, 1] >= low) & (probabilities[:, 1] < low + 0.25)
        assert new.labels[band].mean() == pytest.approx(probabilities[band, 1].mean(), abs=0.08)


def test_shuffled_labels_score_at_chance_unless_the_split_is_by_slide(simulate_squares):
    cohort, rng = simulate_squares(16, 2, effect=0, signature=2, slides=3), np.random.default_rng(0)

    def mean_auc(groups):
        areas = []
        for seed in range(5):
            labels = rng.permutation(np.arange(16) % 2)[cohort.patients]
            shuffled = replace(cohort, labels=labels, patients=groups)
            for held in patient_folds(labels, groups, 2, seed):
                chances = shuffled[held].judged_by(shuffled[~held].train().model)[2]
                areas.append(roc_auc_score(labels[held], chances[:, 1]))
        return np.mean(areas)

    assert mean_auc(cohort.patients) < 0.6
    assert mean_auc(np.arange(48)) > 0.8


@pytest.mark.parametrize("side", [4, 8, 60])
@pytest.mark.parametrize("ground", [0, 1])
def test_one_worse_square_is_never_decided_as_the_tissue_around_it(
    simulate_squares, model, side, ground
):
    new = simulate_squares(
        12, side, effect=5, classes=3, focus=1, ground=ground, embedded=True, seed=1
    )
    labels, decided, _ = new.judged_by(model)
    assert not (decided & (labels < new.labels)).any()
    for bag, label in zip(new.bags, new.labels, strict=True):
        if label > ground:
            verdict = model.judge(bag)
            assert label in verdict.bag.possible
            assert verdict.alarms[0] or verdict.bag.label >= label or verdict.bag.look_distance > 1


@pytest.mark.parametrize("fat", [0, 0.8])
def test_a_model_trained_on_fields_decides_large_benign_slides(simulate_squares, model, fat):
    new = simulate_squares(12, 100, effect=0, focus=1, fat=fat, embedded=True, seed=2)
    labels, decided, _ = new.judged_by(model)
    assert not labels.any()
    assert decided.mean() >= 0.7


def test_a_lesion_in_a_large_slide_is_decided_and_ranked_first(simulate_squares, model):
    bag = simulate_squares(3, 80, effect=5, classes=3, focus=5, embedded=True, seed=1).bags[2]
    regions = [np.flatnonzero(bag.blocks(4) == block) for block in range(400)]
    verdict = model.judge(bag, regions)
    assert (verdict.bag.label, verdict.bag.doubts) == (2, [])
    assert np.argmax([score for score, _ in verdict.regions]) == 0
    assert 16 <= (verdict.labels == 2).sum() <= 36


def test_a_few_atypical_cells_in_fat_bar_benign(simulate_squares, model):
    """They are not arranged as any lesion in training was, so only their cytology tells."""
    fatty = simulate_squares(6, 40, effect=0, fat=1, focus=20, embedded=True, seed=3)
    assert fatty.judged_by(model)[1].mean() >= 0.5
    sparse = (fatty.bags[0].places >= 24).all(axis=1)
    atypical = {f"patch_{name}": 5 for name in ("area_um2", "pleomorphism", "nucleolus")}
    fatty.bags[:] = [with_columns(bag, sparse, patch_gap=-15, **atypical) for bag in fatty.bags]
    labels, decided, _ = fatty.judged_by(model)
    assert not (decided & (labels == 0)).any()


def test_one_lesion_among_hundreds_of_fields_is_learnt(simulate_squares):
    planted = {"side": 48, "effect": -3, "focus": 4}  # Against the grading criteria.
    trained = simulate_squares(44, **planted).train()
    assert trained.searches[0].chosen == "focal"
    new = simulate_squares(30, seed=1, **planted)
    labels, decided, _ = new.judged_by(trained.model)
    np.testing.assert_array_equal(labels, new.labels)
    assert decided.mean() >= 0.6


def test_a_weak_model_calls_no_more_benign_slides_malignant_as_they_grow(simulate_squares):
    weak = simulate_squares(200, 2, effect=0.4).train().model
    small, large = (simulate_squares(100, n, effect=0).judged_by(weak)[0].mean() for n in (2, 40))
    assert small > 0.1
    assert large < small


def test_what_cannot_be_told_apart_is_given_as_a_set_of_classes(simulate_squares):
    cohort = simulate_squares(120, effect=4)
    cohort.labels[1::4] = 2
    model = cohort.train().model
    verdicts = [model.judge(bag).bag for bag in simulate_squares(40, effect=4, seed=1).bags[1::2]]
    assert np.mean([verdict.possible == [1, 2] for verdict in verdicts]) >= 0.7


def test_marked_look_alikes_stop_raising_the_alarm(simulate_squares):
    def with_look_alike(bag, mark=-1):
        own = (bag.places < 4).all(axis=1)
        bag = with_columns(bag, own, patch_area_um2=6, patch_pleomorphism=6, patch_palisading=6)
        return replace(bag, marks=np.where(own, mark, -1))

    cohort, new = simulate_squares(60, 8, effect=4), simulate_squares(20, 16, effect=0, seed=1)
    new.bags[:] = map(with_look_alike, new.bags)
    before = new.judged_by(cohort.train().model)[0].mean()
    cohort.bags[:20:2] = [with_look_alike(bag, 0) for bag in cohort.bags[:20:2]]
    assert new.judged_by(cohort.train().model)[0].mean() < before / 4


def test_the_explanation_names_what_was_planted(simulate_squares, model):
    benign, worse = simulate_squares(2, effect=5, classes=3, embedded=True, seed=1).bags
    ((_, why),) = model.judge(worse, [np.arange(36)], explain=True).regions
    assert "patch_area_um2" in {name for name, _, share in why.shares[:4] if share > 0}
    assert "larger than in 9" in why.text
    assert 0 < why.appearance < 0.5
    ((_, why),) = model.judge(benign, [np.arange(36)], explain=True).regions
    assert "% of benign regions" not in why.text


def test_a_mild_region_that_ranks_first_is_explained_by_what_raises_it(simulate_squares, model):
    (bag,) = simulate_squares(1, 16, embedded=True, seed=1).bags
    regions = [np.flatnonzero(bag.blocks(4) == block) for block in range(16)]
    found = model.judge(with_columns(bag, regions[5], patch_area_um2=5), regions, True).regions
    score, why = found[5]
    assert score == max(score for score, _ in found) < 0.5
    assert why.text.startswith("Nuclei are larger than in")
    assert why.text.endswith("still leans benign.")


def test_another_stain_cannot_be_assessed(simulate_squares, model):
    (bag,) = simulate_squares(1, embedded=True, seed=1).bags
    verdict = model.judge(with_columns(bag, nuclear_blueness=0.17, surround_pinkness=-0.14)).bag
    assert not verdict.assessed
    assert [cause for cause, _ in verdict.doubts] == [Cause.UNFAMILIAR]


@given(st.integers(0, 2**32 - 1), st.sampled_from([1, 2, 4, 8]))
def test_window_sums_are_the_plain_sums_and_never_span_two_images(simulate_squares, seed, side):
    rng = np.random.default_rng(seed)
    (bag,) = simulate_squares(1, 5).bags
    order = rng.permutation(144)[:25]
    bag = replace(
        bag, places=np.column_stack(np.divmod(order, 12)) + 7, images=rng.integers(0, 2, 25)
    )
    values = rng.normal(size=(25, 1))
    shared = np.maximum(side - np.abs(bag.places[:, None] - bag.places), 0).prod(axis=2)
    shared *= bag.images[:, None] == bag.images
    expected = shared @ (values * bag.weights[:, None]) / side**2
    np.testing.assert_allclose(bag.around(values, side), expected, atol=1e-9)


def test_a_missed_lesion_in_a_benign_training_slide_does_not_hide_small_foci(simulate_squares):
    cohort = simulate_squares(60, effect=5)
    cohort.bags[0:4:2] = simulate_squares(4, effect=5, focus=2, seed=5).bags[1::2]
    new = simulate_squares(20, 12, effect=5, focus=1, seed=1)
    labels, decided, _ = new.judged_by(cohort.train().model)
    assert not (decided & (labels < new.labels)).any()
    assert decided[0::2].mean() >= 0.7


def test_a_verdict_never_rests_on_a_part_that_is_unlike_the_training_data(simulate_squares, model):
    bag = simulate_squares(3, 24, effect=5, classes=3, focus=4, embedded=True, seed=1).bags[2]
    assert not model.judge(bag).bag.doubts
    verdict = model.judge(with_columns(bag, (bag.places < 4).all(axis=1), hue_variation=0.3))
    assert verdict.bag.label == 2
    assert [cause for cause, _ in verdict.bag.doubts] == [Cause.UNFAMILIAR]
    assert np.nanargmax(verdict.suspicion) in np.flatnonzero((bag.places < 4).all(axis=1))


def test_a_faint_focus_in_far_more_tissue_than_calibration_had_is_not_decided(simulate_squares):
    model = simulate_squares(60, 4, effect=1.2, signature=0.05).train().model
    new = simulate_squares(12, 40, effect=1.2, focus=5, signature=0.05, seed=1)
    verdicts = [model.judge(bag).bag for bag in new.bags[1::2]]
    leaning = [verdict for verdict in verdicts if verdict.label]
    assert leaning
    assert all(Cause.OTHER_REGIONS in dict(verdict.doubts) for verdict in leaning)


def test_marks_on_the_worst_slides_teach_the_milder_steps(simulate_squares):
    def first_step(mark):
        cohort = simulate_squares(18, effect=3, classes=3)
        marks = np.where((cohort.bags[2].places < 3).all(axis=1), mark, -1)
        cohort.bags[2::3] = [replace(bag, marks=marks) for bag in cohort.bags[2::3]]
        return cohort.train().model.scorers[0].weights[:, 0]

    assert not np.allclose(first_step(0), first_step(1), atol=0.01)
