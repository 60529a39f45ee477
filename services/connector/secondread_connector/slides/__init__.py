"""Finding scanned slides, and giving each to the case that ordered it."""
