"""Splits, learners, calibration, metrics and explanations."""
