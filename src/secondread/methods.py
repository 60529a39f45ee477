"""The methods that can be trained, and the features that each can take.

`paper` is the twelve features of Dundar et al., `nuclear` the stain-independent morphology,
`textons` the histograms, `embedding` an encoder's or imported ones, and `all` the last three.
`standard` is all but the textons.
"""

MISS_RATE, FALSE_ALARM_RATE = 0.05, 0.2
"""The error rates that a model is calibrated to, unless others are asked for."""

_ON_NUCLEI = ("mil-svm", "linear-svm", "rvm", "mil-rvm", "and-or-svm")
_ON_TEXTONS = (
    *("bayes", "knn3", "knn5", "tree", "chi2-svm"),
    *("adaboost", "real-boost", "logit-boost", "gentle-boost"),
)

METHODS: dict[str, tuple[str, ...]] = {
    "auto": ("standard", "all", "nuclear", "textons", "embedding"),
    **dict.fromkeys(_ON_NUCLEI, ("paper", "nuclear")),
    **dict.fromkeys(_ON_TEXTONS, ("textons",)),
}
"""Each method's feature sets, its default first."""
