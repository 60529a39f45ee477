"""Features of regions, and descriptors of squares."""
