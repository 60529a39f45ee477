from dataclasses import dataclass

import cv2
import numpy as np
import pytest
import shapely

from secondread import synthetic
from secondread.geometry import Window
from secondread.outlines import Nuclei
from secondread_featurizer.summary import summarise
from secondread_segmenter.measuring.measurements import measure_tile


@dataclass
class Scene:
    """An image at 0.5 µm per pixel, with the true labels of its nuclei."""

    rgb: np.ndarray
    labels: np.ndarray

    @property
    def whole(self):
        return Window(0, 0, *self.labels.shape[::-1], 0.5)

    def tiles(self, size_px=1024):
        nuclei = Nuclei.from_labels(self.labels, self.whole)
        return [
            (tile, nuclei.select(nuclei.centred_in(tile))) for tile in self.whole.tiles(size_px)
        ]

    def measure(self, size_px=1024):
        def read(window):
            return self.rgb[window.within(self.whole)]

        return [measure_tile(read, self.whole, *each) for each in self.tiles(size_px)]

    def summary(self, outline=None, size_px=1024):
        measured = self.measure(size_px)
        image = shapely.box(0, 0, self.whole.width_px / 2, self.whole.height_px / 2)
        return summarise(image if outline is None else outline, lambda block: measured)


@pytest.fixture(scope="session")
def scene():
    return Scene


@pytest.fixture(scope="session")
def benign():
    return Scene(**vars(synthetic.field(False, 1, width_px=700, height_px=610)))


@pytest.fixture(scope="session")
def malignant():
    return Scene(**vars(synthetic.field(True, 2, width_px=700, height_px=610)))


@pytest.fixture(scope="session")
def draw():
    """Draws nuclei on grainy pink. Each is x, y, length, width (µm) and an angle (degrees)."""

    def draw(ellipses, paint=lambda rgb: None):
        grain = np.random.default_rng(0).integers(-20, 20, (300, 300, 1)).repeat(2, 0).repeat(2, 1)
        rgb = (np.array([225, 165, 200]) + grain).astype(np.uint8)
        labels = np.zeros((600, 600), np.int32)
        for label, (x, y, length, width, angle) in enumerate(ellipses, start=1):
            box = (2.0 * x, 2.0 * y), (2.0 * length, 2.0 * width), float(angle)
            cv2.ellipse(labels, box, label, -1)
        rgb[labels > 0] = (100, 70, 150)
        paint(rgb)
        return Scene(rgb, labels)

    return draw
