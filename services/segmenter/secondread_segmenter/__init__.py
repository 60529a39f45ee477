"""Tissue, tiles, nuclei, regions, array cores and pictures."""
