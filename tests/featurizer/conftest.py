from tests.labelled_scenes import benign, draw, malignant, scene

__all__ = ["benign", "draw", "malignant", "scene"]
