"""Model files, their recipes, and the registry that holds them."""
