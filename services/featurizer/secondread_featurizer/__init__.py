"""Measurements of nuclei and of regions."""
