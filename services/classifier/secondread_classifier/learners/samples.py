"""What `auto` keeps of each training bag: a bounded sample of its fields and patches."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csc_array

from secondread.arrays import FloatArray, IntArray
from secondread_classifier.patches.scorer import Layout
from secondread_classifier.patches.squares import FIELD, PATCH, Squares

_LIGHTEST_FIELD = 0.25  # Of a bag's heavy fields. One that weighs less is too noisy to learn from.


@dataclass(frozen=True)
class Sample:
    """Weighted means of a bag's squares, each with the layout's dimensions.

    `mean` is of them all. `fields` are the most cellular, and `patches` are drawn by their weight.
    `marked` has a row for each field's squares that were drawn as one class, which is in `marks`.
    """

    mean: FloatArray
    fields: FloatArray
    patches: FloatArray
    marked: FloatArray
    marks: IntArray

    @classmethod
    def of(
        cls, bag: Squares, label: int, layout: Layout, fields: int, patches: int, seed: int
    ) -> Self:
        """With at most so many fields, and just so many patches.

        What was drawn as another class than the bag's `label` is only among the marked.
        """
        weights = bag.weights * np.where((bag.marks < 0) | (bag.marks == label), 1, 1e-6)
        field_of, patch_of = bag.blocks(FIELD), bag.blocks(PATCH)
        heavy = np.bincount(field_of, weights)
        enough = (heavy >= _LIGHTEST_FIELD * np.average(heavy, weights=heavy)).sum()
        drawn = np.random.default_rng(seed).choice(patch_of, patches, p=weights / weights.sum())
        marked = np.unique(np.column_stack([field_of, bag.marks])[bag.marks >= 0], axis=0)
        marked = marked[np.random.default_rng(seed).permutation(len(marked))[:fields]]
        groups = [
            np.arange(len(bag)),
            *_members(field_of, np.argsort(-heavy, kind="stable")[: min(fields, enough)]),
            *_members(patch_of, drawn),
            *(np.flatnonzero((field_of == field) & (bag.marks == k)) for field, k in marked),
        ]
        rows = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        squares = np.concatenate(groups)
        shares = weights[squares] / np.bincount(rows, weights[squares])[rows]
        pooling = csc_array((shares, (rows, squares)), (len(groups), len(bag)), np.float32)
        means = np.zeros((len(groups), layout.size), np.float32)
        for own, columns, values in layout.pieces(bag):
            means[:, columns] += pooling[:, own] @ values
        mean, *parts = np.split(means, np.cumsum([1, min(fields, enough), patches]))
        return cls(mean[0], parts[0], parts[1], parts[2], marked[:, 1])


def _members(groups: IntArray, chosen: IntArray) -> list[IntArray]:
    order = np.argsort(groups, kind="stable")
    starts = np.searchsorted(groups[order], np.arange(groups.max() + 2))
    return [order[starts[group] : starts[group + 1]] for group in chosen]
