import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from secondread.errors import SecondreadError
from secondread.v1.classifier_pb2 import Bag, SplitRequest
from secondread_classifier.stages.split import split


def folds(patients, labels, marks=None, classes="abc", **options):
    marks = marks or [""] * len(labels)
    bags = [
        Bag(patient=p, label=k, split=m) for p, k, m in zip(patients, labels, marks, strict=True)
    ]
    request = SplitRequest(classes=classes[: max(labels) + 1], bags=bags, **options)
    return split(request, None).folds


@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 2)), min_size=12), st.integers(0, 99))
def test_folds_never_divide_a_patient_and_always_teach_every_class(rows, seed):
    patients, labels = np.array(rows).T
    assume(all(len(set(patients[labels == k])) > 1 for k in range(3)))
    found = folds(patients, labels, folds=5, seed=seed)
    for fold in found:
        assert not set(patients[fold.train]) & set(patients[fold.test])
        assert set(labels[fold.train]) == {0, 1, 2}
    assert sorted(i for fold in found for i in fold.test) == list(range(len(rows)))


def test_each_fold_gets_its_share_of_a_rare_class():
    labels = np.array([0] * 5 + [1] * 11)
    found = folds(range(16), labels, folds=5)
    assert [(labels[fold.test] == 0).sum() for fold in found] == [1] * 5
    assert sorted(len(fold.test) for fold in found) == [3, 3, 3, 3, 4]


def test_the_array_papers_protocol_trains_on_30_percent_of_each_class_ten_times():
    patients = np.repeat(np.arange(50), 2)
    labels = (patients >= 10).astype(int)
    found = folds(patients, labels, train_fraction=0.3, repeats=10)
    assert [fold.repeat for fold in found] == list(range(10))
    assert len({tuple(fold.train) for fold in found}) == 10
    for fold in found:
        assert np.bincount(labels[fold.train]).tolist() == [6, 24]
        assert not set(patients[fold.train]) & set(patients[fold.test])


def test_the_cohorts_own_split_is_the_one_fold():
    (fold,) = folds(range(4), [0, 1, 0, 1], ["train", "train", "test", "test"], folds=5, repeats=3)
    assert (fold.train, fold.test) == ([0, 1], [2, 3])


@pytest.mark.parametrize(
    ("patients", "labels", "marks", "message"),
    [
        ([0, 1, 2], [0, 0, 0], None, "only one class"),
        ([0, 1, 2, 2], [0, 0, 1, 1], None, "at least 2 patients of each class, and b has 1"),
        ([0, 1, 1], [0, 1, 1], ["train", "train", "test"], "both train and test"),
        ([0, 1, 2], [0, 1, 1], ["train", "", "test"], "on every row"),
        ([0, 1, 2], [0, 0, 1], ["train", "train", "test"], "b has 0"),
    ],
)
def test_a_cohort_that_cannot_be_split_is_refused(patients, labels, marks, message):
    with pytest.raises(SecondreadError, match=message):
        folds(patients, labels, marks)
