"""De-arraying: find a tissue array's cores, fit their grid, and match it to the array's map."""
