"""The methods that can be trained, and the features that each can take.

`paper` is the twelve features of Dundar et al., `nuclear` the stain-independent morphology,
`textons` the histograms, and `all` the last two together.
"""

_ON_NUCLEI = ("mil-svm", "linear-svm", "rvm", "mil-rvm", "and-or-svm")
_ON_TEXTONS = (
    *("bayes", "knn3", "knn5", "tree", "chi2-svm"),
    *("adaboost", "real-boost", "logit-boost", "gentle-boost"),
)

METHODS: dict[str, tuple[str, ...]] = {
    "auto": ("all", "nuclear", "textons"),
    **dict.fromkeys(_ON_NUCLEI, ("paper", "nuclear")),
    **dict.fromkeys(_ON_TEXTONS, ("textons",)),
}
"""Each method's feature sets, its default first."""
