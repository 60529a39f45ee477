"""The regions to score: those that were drawn, or ducts and fields."""
