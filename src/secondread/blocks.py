"""The descriptor blocks: what a model can read of each square of a slide.

The gateway and the classifier loop over a model's blocks and name none. To add one, give it an
entry here and a `Describe` stage in its service.
"""

from dataclasses import dataclass
from typing import Literal

from secondread.features import Feature
from secondread.square_features import COLUMNS

SQUARE_UM = 64.0
"""The side of the squares that new models describe."""

VECTOR = "vector"
"""The one column of a block that has no named features: a fixed-size list of floats."""


@dataclass(frozen=True)
class Block:
    """One kind of descriptor. A square's row holds means, so rows can be averaged.

    A model records `version`, and is refused by a release that does not compute that one. Adding
    a named column needs no new version, since a model names the columns that it reads.

    `scaling` is what a learner does first: `standard` gives each column unit variance,
    `hellinger` takes the root of a histogram, and `isotropic` scales the vector as a whole.
    """

    name: str
    version: int
    title: str
    service: Literal["featurizer", "texton"]
    scaling: Literal["standard", "hellinger", "isotropic"]
    columns: tuple[Feature, ...] = ()
    part: str = ""
    """The name of the model's part that it needs, if any."""
    on_nuclei: bool = False
    """It reads the measurements of nuclei."""
    from_file: bool = False
    """It reads a file that comes with each slide, and not the pixels."""
    say: float = 1.0
    """How much of a score it is expected to give, beside the other blocks."""


BLOCKS = {
    block.name: block
    for block in (
        Block(
            "nuclei",
            1,
            "nuclear features",
            "featurizer",
            "standard",
            COLUMNS,
            on_nuclei=True,
            say=0.3,
        ),
        Block("textons", 1, "textons", "texton", "hellinger", part="codebook", say=0.15),
        Block("embedding", 1, "encoder's embedding", "featurizer", "isotropic", part="encoder"),
        Block("imported", 1, "imported embedding", "featurizer", "isotropic", from_file=True),
    )
}

LEARNT_BLOCKS = {
    "standard": ("nuclei", "embedding", "imported"),
    "all": ("nuclei", "textons", "embedding", "imported"),
    "nuclear": ("nuclei",),
    "textons": ("textons",),
    "embedding": ("embedding", "imported"),
}
"""What `auto` learns from, by --features. A block whose encoder or files are absent is left out."""

WEIGHING_BLOCK = "nuclei"
"""Every model has this block, which also gives each square its weight and each image its look."""
