"""Scripts that make the shipped weights. They are not in the wheel."""
