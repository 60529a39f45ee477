"""Finding nuclei: three segmenters, and the tile grid that they share."""
