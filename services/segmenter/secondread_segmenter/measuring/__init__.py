"""What is measured from a tile's pixels once its nuclei are outlined."""
