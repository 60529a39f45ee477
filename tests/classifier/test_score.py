import numpy as np
import pytest
from google.protobuf.json_format import MessageToDict
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from secondread.errors import SecondreadError
from secondread.v1.metrics_pb2 import Outcome, ScoreRequest
from secondread.v1.result_pb2 import CANNOT_ASSESS, DECIDED, NEEDS_REVIEW
from secondread_classifier.ranks import auc
from secondread_classifier.stages.score import score


def outcomes(count=120, skill=1.0, classes=2, seed=0, copies=1, **fields):
    """A patient's `copies` are identical cases. A call is decided above a probability of 0.7."""
    truth = np.arange(count) % classes
    odds = np.exp(np.random.default_rng(seed).normal(np.eye(classes)[truth] * skill))
    chances = odds / odds.sum(axis=1, keepdims=True)
    return [
        Outcome(
            case=case,
            patient=7 * i,
            truth=truth[i],
            label=chances[i].argmax(),
            probabilities=chances[i],
            status=DECIDED if chances[i].max() > 0.7 else NEEDS_REVIEW,
            **{"method": "model", "level": "slide", **fields},
        )
        for case, i in enumerate(np.repeat(np.arange(count), copies))
    ]


def scored(rows, classes="ab", method="model"):
    response = score(ScoreRequest(classes=classes, outcomes=rows, columns=["side", "age"]), None)
    return MessageToDict(response.metrics)[method]["slide"]


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans(), st.integers(1, 3)), max_size=30))
def test_weighted_auc_with_ties_matches_scikit_learn(rows):
    scores, positive, weights = np.array([*rows, (2, True, 1), (2, False, 1)]).T
    expected = metrics.roc_auc_score(positive, scores, sample_weight=weights)
    assert auc(scores, positive > 0, weights) == pytest.approx(expected)


@pytest.mark.parametrize("classes", ["ab", "abc"])
def test_figures_match_scikit_learn_for_the_forced_and_the_decided_calls(classes):
    rows = outcomes(classes=len(classes))
    result = scored(rows, classes)
    for found, cases in ((result, rows), (result["decided"], [o for o in rows if o.status == 1])):
        truth, call = np.array([(o.truth, o.label) for o in cases]).T
        chances = np.array([o.probabilities for o in cases])
        expected = {
            "n": len(cases),
            "auc": metrics.roc_auc_score(
                truth, chances[:, 1] if classes == "ab" else chances, multi_class="ovr"
            ),
            "accuracy": metrics.accuracy_score(truth, call),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, call),
            "sensitivity": metrics.recall_score(truth > 0, call > 0),
            "specificity": metrics.recall_score(truth == 0, call == 0),
            "ppv": metrics.precision_score(truth > 0, call > 0),
            "kappa": metrics.cohen_kappa_score(truth, call),
            "wrong": (truth != call).sum(),
        }
        assert {name: found[name] for name in expected} == pytest.approx(expected)
        assert found["confusion"] == metrics.confusion_matrix(truth, call).tolist()
        assert found["intervals"]["auc"][0] < found["auc"] <= found["intervals"]["auc"][1]
    assert result["coverage"] == pytest.approx(result["decided"]["n"] / 120)


def test_the_curves_agree_with_the_figures():
    result = scored(outcomes(200))
    assert np.trapezoid(
        result["roc"]["b"]["true_positive_rate"], result["roc"]["b"]["false_positive_rate"]
    ) == pytest.approx(result["auc"], abs=1e-3)
    assert result["error_coverage"]["coverage"][-1] == 1
    assert result["error_coverage"]["error"][-1] == pytest.approx(1 - result["accuracy"])
    gaps = [abs(b["predicted"] - b["observed"]) * b["n"] / 200 for b in result["calibration"]]
    assert sum(gaps) == pytest.approx(result["calibration_error"])


def test_more_slides_of_the_same_patients_do_not_narrow_an_interval():
    once, copied = scored(outcomes(40)), scored(outcomes(40, copies=10))
    assert (copied["n"], copied["patients"]) == (400, 40)
    assert copied["intervals"]["auc"] == pytest.approx(once["intervals"]["auc"])
    assert copied["patient_errors"] == once["patient_errors"]


def test_a_faultless_small_sample_does_not_claim_certainty():
    result = scored(outcomes(10, skill=20))
    assert result["sensitivity"] == 1
    assert result["intervals"]["sensitivity"] == pytest.approx([0.478, 1], abs=1e-3)
    assert result["intervals"]["auc"][0] < 0.8


def test_one_benign_patient_called_wrongly_leaves_the_specificity_all_but_unknown():
    rows = [row for row in outcomes(40, skill=20) if row.truth or not row.case]
    rows[0].label, rows[0].probabilities[:] = 1, [0, 1]
    found = scored(rows)["intervals"]
    assert found["specificity"] == pytest.approx([0, 0.975])
    assert found["balanced_accuracy"][1] > 0.95
    assert found["kappa"] is found["brier"] is None


@given(st.integers(2, 12), st.sampled_from([-20, 0, 1, 20]), st.sampled_from(["ab", "abc"]))
@settings(max_examples=15, deadline=None)
def test_no_interval_is_narrower_than_its_patients_allow(count, skill, classes):
    result = scored(outcomes(count, skill, len(classes)), classes)
    for name, ends in result["intervals"].items():
        assert ends is None or ends[0] < ends[1]
        assert ends or name not in ("auc", "accuracy", "balanced_accuracy")
    exact = binomtest(round(result["accuracy"] * count), count).proportion_ci()
    low, high = result["intervals"]["accuracy"]
    assert low <= exact.low + 1e-9 and high >= exact.high - 1e-9


@pytest.mark.parametrize(("count", "p"), [(4, None), (12, 0.125)])
def test_a_few_patients_cannot_show_one_method_to_be_better(count, p):
    poor = outcomes(count, skill=20, method="poor")
    for row in poor[:4]:
        row.label = 1 - row.truth
    test = scored(outcomes(count, skill=20) + poor)["paired"]["poor"]["balanced_accuracy"]
    assert test["p"] == p
    assert test["interval"] is None or test["interval"][0] <= 0


def test_decisions_and_cases_turned_away_are_counted_for_each_class():
    rows = outcomes(12, skill=20, classes=3)
    rows[2].label = 0
    rows[5].status, rows[5].turned_away = NEEDS_REVIEW, True
    rows[8].status, rows[8].possible[:] = NEEDS_REVIEW, [0, 1]
    result = scored(rows, "abc")
    assert (result["turned_away"], result["decisions"]["a"]["right"]) == (1, 4)
    assert result["decisions"]["c"] == {
        **{"cases": 4, "right": 1, "wrong": 1, "needs_review": 2, "cannot_assess": 0},
        **{"turned_away": 1, "narrowed": 1, "narrowed_wrongly": 1},
    }


def test_a_paired_test_tells_a_better_method_from_an_equal_one():
    rows = outcomes(skill=2) + outcomes(skill=2, method="twin")
    paired = scored(rows + outcomes(skill=0.3, method="poor")[:100])["paired"]
    assert paired["twin"]["auc"] == {"difference": 0, "interval": None, "p": 1}
    assert paired["poor"]["auc"]["p"] < 0.01
    assert paired["poor"]["balanced_accuracy"]["interval"][0] > 0


def test_repeats_are_averaged():
    first, second = outcomes(seed=0), outcomes(seed=1, repeat=1)
    result, areas = scored(first + second), [scored(rows)["auc"] for rows in (first, second)]
    assert (result["n"], result["repeats"]) == (120, 2)
    assert result["auc"] == pytest.approx(np.mean(areas))
    assert result["repeat_sd"]["auc"] == pytest.approx(np.std(areas))


def test_subgroups_and_readers_get_only_their_own_cases():
    rows = outcomes(60)
    for row in rows:
        row.subgroups.update(side="odd" if row.case % 2 else "even", age=str(row.case // 50))
        row.readers["right"] = row.truth
        if row.case < 26:
            row.readers["echo"] = row.label
    result = scored(rows)
    odd, echo = result["subgroups"]["odd"], result["readers"]["echo"]
    assert (odd["n"], odd["auc"], odd["accuracy"]) == (30, None, result["sensitivity"])
    assert {k: v["n"] for k, v in result["subgroups_by"]["age"].items()} == {"0": 50, "1": 10}
    assert (echo["n"], echo["kappa"]) == (26, 1)
    assert echo["model"]["accuracy"] == scored(rows[:26])["accuracy"]
    assert result["readers"]["right"]["accuracy_difference"]["difference"] < 0
    assert result["reader_kappa"] == pytest.approx(echo["model"]["kappa"])


def test_cases_that_were_not_scored_stay_in_and_are_never_benign():
    rows = outcomes(6)
    for row in rows:
        row.status, row.label, row.probabilities[:] = CANNOT_ASSESS, 0, []
    result = scored(rows)
    assert (result["n"], result["unscored"], result["auc"]) == (6, 6, 0.5)
    assert result["confusion"] == [[0, 3], [0, 3]]
    assert (result["decided"]["n"], result["decided"]["accuracy"]) == (0, None)


def test_outcomes_of_other_classes_are_refused():
    with pytest.raises(SecondreadError, match="does not match the classes"):
        scored(outcomes(classes=3))
