"""The public methods."""
