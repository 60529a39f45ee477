"""Filter banks, codebooks and texton histograms."""
