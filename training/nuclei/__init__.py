"""Training the nucleus network: `python -m training.nuclei`. See docs/model-card-nuclei.md."""

HELD_OUT_PATIENTS = ("02", "05")
"""TNBC patients that nothing is trained or tuned on."""
VALIDATION_PATIENTS = ("06", "08")
"""TNBC patients left out of the first round, on whom the watershed's thresholds are chosen."""
