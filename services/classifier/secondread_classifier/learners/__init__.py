"""The learners, as scikit-learn estimators on `Bags`. Only training imports this package."""
