"""One handler per call: read from the store, run the algorithms, write to the store."""
