"""Tissue, nuclei and their measurements, regions, array cores and pictures."""
