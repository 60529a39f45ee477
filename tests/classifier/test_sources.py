from dataclasses import replace

import numpy as np
import pytest

from secondread_classifier.packing import pack, unpack
from secondread_classifier.sources import Origin
from secondread_classifier.verdicts import Cause

HOME = Origin("Aperio GT 450", 0.25, 0.25)


@pytest.fixture(scope="module")
def model(simulate_squares):
    return simulate_squares(50, effect=3, origin=HOME).train().model


def doubts_on(model, bag, origin):
    return model.judge(replace(bag, origins=[origin])).bag.doubts


@pytest.mark.parametrize(
    ("origin", "cause", "words"),
    [
        (Origin("Hamamatsu S360", 0.25, 0.25), Cause.SOURCE, "from Hamamatsu S360"),
        (Origin("", 0.25), Cause.SOURCE, "from an unnamed scanner"),
        (replace(HOME, mpp=0.28, stated_mpp=0.28), Cause.SOURCE, "0.28 µm per pixel"),
        (replace(HOME, mpp=0.22, stated_mpp=0), Cause.SOURCE, "calibrated at 0.25"),
        (replace(HOME, stated_mpp=0.5), Cause.RESOLUTION, "its file states 0.5"),
        (replace(HOME, mpp=0.235), Cause.RESOLUTION, "read at 0.235"),
    ],
)
def test_another_scanner_or_resolution_gets_a_leaning_and_what_differs(
    simulate_squares, model, origin, cause, words
):
    for label, bag in enumerate(simulate_squares(2, effect=3, origin=origin, seed=1).bags):
        verdict = model.judge(bag).bag
        ((code, message),) = verdict.doubts
        assert (code, verdict.label, verdict.possible) == (cause, label, [0, 1])
        assert words in message
        assert not doubts_on(model, bag, replace(HOME, mpp=0.26))


def test_a_correction_that_training_had_is_accepted_and_its_absence_is_not(simulate_squares):
    corrected = replace(HOME, stated_mpp=0.235)
    model = simulate_squares(50, effect=3, origin=corrected).train().model
    bag = simulate_squares(2, effect=3, seed=1).bags[1]
    assert not doubts_on(model, bag, corrected)
    assert doubts_on(model, bag, replace(corrected, mpp=0.235))[0][0] == Cause.RESOLUTION


def test_one_foreign_image_among_a_slides_fields_is_enough(simulate_squares, model):
    bag = simulate_squares(1, origin=HOME, seed=1).bags[0]
    assert model.judge(replace(bag, origins=[HOME, Origin("", 0.25)])).bag.doubts


def test_a_look_is_told_from_pixels_and_new_patients_are_not_turned_away(simulate_squares, model):
    def distances(look):
        bags = simulate_squares(60, effect=3, origin=HOME, look=look, seed=1).bags
        return np.array([model.judge(bag).bag.look_distance for bag in bags])

    assert np.mean(distances(0) > 1) <= 0.1
    assert (distances(0.04) > 1).all()


def test_absolute_size_counts_only_at_home(simulate_squares, model):
    (bag,) = simulate_squares(1, origin=HOME, seed=1).bags
    larger = replace(bag, named={**bag.named, "patch_area_um2": bag.named["patch_area_um2"] + 3})
    for origin, counts in ((HOME, True), (Origin("", 0.25), False)):
        before, after = (model.judge(replace(b, origins=[origin])).suspicion for b in (bag, larger))
        assert np.allclose(before, after) != counts


def test_calibrating_adds_a_source_and_says_how_many_cases_it_needs(simulate_squares, model):
    there = {"effect": 3, "origin": HOME, "look": 0.04}
    new, home = simulate_squares(30, seed=1, **there), simulate_squares(6, origin=HOME, seed=4)
    assert not new.judged_by(model)[1].any()

    few = simulate_squares(12, seed=2, **there).calibrate(model)
    assert "takes 19 malignant patients, and it was calibrated on 6" in few.notes[0]
    assert not new.judged_by(few.model)[1][0::2].any()

    enough = simulate_squares(44, seed=3, **there).calibrate(few.model)
    calibrated = unpack(*pack(enough.model))
    labels, decided, _ = new.judged_by(calibrated)
    assert not enough.notes
    np.testing.assert_array_equal(labels, new.labels)
    assert min(decided[0::2].mean(), decided[1::2].mean()) >= 0.7
    np.testing.assert_array_equal(home.judged_by(calibrated)[2], home.judged_by(model)[2])


@pytest.mark.parametrize("label", [0, 1])
def test_a_source_calibrated_on_one_class_never_rules_out_the_other(simulate_squares, model, label):
    cohort = simulate_squares(50, effect=3, seed=1)
    calibrated = unpack(*pack(cohort[cohort.labels == label].calibrate(model).model))
    assert all(1 - label in calibrated.judge(bag).bag.possible for bag in cohort.bags)


def test_each_source_of_a_training_cohort_needs_its_own_patients(simulate_squares):
    cohort = simulate_squares(60, effect=3, origin=HOME)
    cohort.bags[:10] = [replace(bag, origins=[Origin("", 0.5)]) for bag in cohort.bags[:10]]
    trained = cohort.train()
    assert [s.rules.patients.tolist() for s in trained.model.sources] == [[25, 25], [5, 5]]
    assert trained.notes[-1].startswith("For an unnamed scanner at 0.5 µm per pixel")


def test_a_method_on_whole_regions_has_sources_too(simulate):
    model, new = simulate(44, effect=4).train().model, simulate(44, effect=4, seed=1)
    new.bags[:] = [replace(bag, origins=[HOME]) for bag in new.bags]
    assert not new.judged_by(model)[1].any()
    assert new.judged_by(new.calibrate(model).model)[1].mean() > 0.7


def shifted(bag, **shifts):
    return replace(bag, named={k: v + shifts.get(k, 0) for k, v in bag.named.items()})


def test_a_few_odd_training_slides_let_no_foreign_slide_in(simulate_squares):
    cohort = simulate_squares(40, effect=3)
    for index, odd in enumerate(({"sharpness": -0.2}, {"lamp": 0.3}, {"darkness": 0.6})):
        cohort.bags[index] = shifted(cohort.bags[index], **odd)
    model, new = cohort.train().model, simulate_squares(20, effect=3, seed=1)
    assert new.judged_by(model)[1].mean() >= 0.7
    new.bags[:] = [shifted(bag, nuclear_blueness=0.08) for bag in new.bags]
    assert not new.judged_by(model)[1].any()


def test_calibrating_protects_a_laboratory_that_looks_like_a_known_one(simulate_squares, model):
    def there(patients, seed):
        cohort = simulate_squares(patients, effect=3, origin=HOME, seed=seed)
        milder = {f"patch_{name}": -3 for name in ("area_um2", "pleomorphism", "nucleolus", "gap")}
        return replace(cohort, bags=[shifted(bag, **milder) for bag in cohort.bags])

    def missed(model):
        labels, decided, _ = there(40, 1).judged_by(model)
        return (decided & (labels == 0))[1::2].mean()

    assert missed(model) > 0.5
    assert missed(there(20, 2).calibrate(model).model) <= 0.1
