"""Scoring overlapping patches of a grid of squares. Nothing here needs more than numpy."""
