"""Each nucleus's term for each column of `secondread.square_features`, and its weight.

Sizes are set against those nearby, and darkness against the palest places nearby, so that the
stain, the lamp and the stated resolution cancel. A term depends only on what is within `REACH_UM`.
"""

import cv2
import numpy as np

from secondread.arrays import FloatArray
from secondread.measured import FOCUS_MPP, GREY_MPP, Columns, Maps
from secondread.rasters import window_at
from secondread_featurizer.colours import nucleus_colours
from secondread_featurizer.descriptors.surroundings import RASTER_MPP, Raster, blurred, neighbours

REACH_UM = 192.0

_NEST_UM, _DUCT_UM = 16.0, 48.0  # The standard deviations of two neighbourhoods.
_LAMP_PX = 17  # The palest place is sought this far across, at `RASTER_MPP`.
_LEAST_DARKNESS = 0.05  # Optical density. It keeps ratios finite for a false, colourless nucleus.
_CLEAR = 0.15  # Of the way from the palest places to a typical nucleus.
_LEAST_WEIGHT = 0.04  # Of a nucleus that does not look epithelial: lobular carcinoma may not.
_ALONE_WEIGHT = 0.3  # Of one that does, but has no close neighbours.
_USUAL_OD = {  # Over the nucleus's darkness. Terms level off beyond these.
    "unevenness": 0.3,
    "clumping": 0.15,
    "margination": 0.3,
    "clearing": 0.5,
    "nucleolus": 0.3,
}


def _step(values: FloatArray, middle: float, width: float) -> FloatArray:
    """A soft threshold, from 0 to 1."""
    return np.asarray(0.5 + 0.5 * np.tanh((values - middle) / width))


class Terms:
    """From (n,) measurements of nuclei that all lie inside the maps' window."""

    def __init__(self, nuclei: Columns, maps: Maps) -> None:
        self._nuclei, self._maps = nuclei, maps
        points = np.column_stack([nuclei["x_um"], nuclei["y_um"]])
        self._around = around = Raster.of(window_at(maps.window, RASTER_MPP), points)
        self._near, self._steps = neighbours(points)
        self._ones = ones = np.ones(len(points))

        block = np.ones((round(RASTER_MPP / GREY_MPP),) * 2, np.uint8)
        palest = cv2.dilate(maps.grey, block, anchor=(0, 0))[:: len(block), :: len(block)]
        self._read = palest > 0
        self._palest = cv2.dilate(np.ascontiguousarray(palest), np.ones((_LAMP_PX,) * 2, np.uint8))
        self._lamp = -np.log(np.maximum(around.at(self._palest), 1) / 255)
        self._darkness = np.maximum(nuclei["interior_od"] - self._lamp, _LEAST_DARKNESS)
        self._size, self._tone = np.log(nuclei["area_um2"]), np.log(self._darkness)

        sides = np.sqrt(nuclei["area_um2"])
        self._gaps = 2 * np.abs(self._steps) / (sides[self._near] + sides[:, None])
        self._bigger = self._size - around.mean(self._size, ones, _DUCT_UM)
        darker = self._tone - around.mean(self._tone, ones, _DUCT_UM)
        round_ = _step(-nuclei["axis_ratio"], -1.5, 0.15)
        self._lymphoid = _step(-self._bigger, 0.1, 0.2) * _step(darker, 0.08, 0.08) * round_
        self._spindle = _step(nuclei["axis_ratio"], 2.2, 0.4)
        self._grouped = _step(-self._gaps[:, :3].mean(axis=1), -3.0, 0.8)
        company = _ALONE_WEIGHT + (1 - _ALONE_WEIGHT) * self._grouped
        epithelial = (1 - self._spindle) * (1 - self._lymphoid) * company
        self.weights = _LEAST_WEIGHT + (1 - _LEAST_WEIGHT) * epithelial
        """How epithelial each looks, up to 1: plump, not small and dark, and among others."""
        self._ruler = around.mean(self._size, 0.02 + self._lymphoid, _DUCT_UM)

    def columns(self) -> Columns:
        named = self._cytology() | self._neighbours() | self._architecture()
        return {f"patch_{name}": terms for name, terms in named.items()} | self._look()

    def _cytology(self) -> Columns:
        nuclei, around, size = self._nuclei, self._around, self._size
        return {
            "area_um2": np.minimum(nuclei["area_um2"], 200),
            "width_um": nuclei["width_um"],
            "enlarged_share": _step(size, np.log(55), 0.2),
            "relative_size": size - self._ruler,
            "relative_pallor": around.mean(self._tone, 0.02 + self._lymphoid, _DUCT_UM)
            - self._tone,
            "pleomorphism": np.abs(size - around.mean(size, self.weights, _DUCT_UM)),
            "outsized_share": _step(self._bigger, 0.7, 0.15),
            "elongation": 1 - 1 / nuclei["axis_ratio"],
            "irregularity": nuclei["irregularity"],
            **{
                name: np.tanh(nuclei[f"{name}_od"] / self._darkness / usual)
                for name, usual in _USUAL_OD.items()
            },
        }

    def _neighbours(self) -> Columns:
        near, steps, gaps = self._near, self._steps, self._gaps
        distance, roundness = np.abs(steps), 1 / self._nuclei["axis_ratio"]

        def unlike(values: FloatArray) -> FloatArray:
            return np.asarray(np.abs(values[near[:, :3]] - values[:, None]).mean(axis=1))

        # Directions without a sense are complex numbers at twice their angle.
        axis = (1 - roundness) * np.exp(2j * np.radians(self._nuclei["orientation_deg"]))
        row = (steps[:, :4] ** 2).sum(axis=1) / (distance[:, :4] ** 2).sum(axis=1)
        bearings = np.sort(np.angle(steps), axis=1)
        widest = np.diff(bearings, axis=1, append=bearings[:, :1] + 2 * np.pi).max(axis=1)
        edge = np.abs((steps / distance).mean(axis=1))
        bigger = self._size - self._around.mean(self._size, self.weights, _NEST_UM)
        darker = self._tone - self._around.mean(self._tone, self.weights, _NEST_UM)
        return {
            "anisonucleosis": unlike(self._size),
            "mixed_darkness": unlike(self._tone),
            "mixed_shape": unlike(roundness),
            "pale_when_large": -bigger * darker,
            "gap": np.log(gaps[:, :3].mean(axis=1)),
            "uneven_gaps": np.log(gaps[:, 5] / gaps[:, 0]),
            "mixed_gaps": unlike(np.log(distance[:, 0])),
            "touching_share": _step(-gaps[:, 0], -1.25, 0.1),
            "streaming": (axis[:, None] * np.conj(axis[near[:, :6]])).real.mean(axis=1),
            "palisading": -(axis * np.conj(row)).real,
            "in_rows": np.abs(row),
            "in_sheets": _step(-widest, -np.radians(100), 0.2) * _step(-gaps[:, -1], -4.5, 0.7),
            "at_edges": edge,
            "small_at_edges": -bigger * (edge - 0.3),
            "dark_at_edges": darker * (edge - 0.3),
        }

    def _architecture(self) -> Columns:
        around, ones, grey = self._around, self._ones, self._maps.grey

        def share(picture: FloatArray, sigma_um: float) -> FloatArray:
            return around.at(picture, sigma_um) / np.maximum(around.at(self._read, sigma_um), 0.1)

        covered = around.sums(self._nuclei["area_um2"] / RASTER_MPP**2)
        nest, duct = share(covered, _NEST_UM), share(covered, _DUCT_UM)
        counts = np.maximum(blurred(around.sums(ones), _DUCT_UM), 1e-6)
        typical = blurred(around.sums(self._darkness), _DUCT_UM) / counts
        floor = (self._palest * np.exp(-_CLEAR * typical)).astype(np.float32)
        pale = grey > cv2.resize(floor, grey.shape[::-1], interpolation=cv2.INTER_NEAREST)
        clear = cv2.resize(pale.astype(np.float32), floor.shape[::-1], interpolation=cv2.INTER_AREA)
        return {
            "nest_cover": np.log(nest),
            "duct_cover": np.log(duct),
            "nest_contrast": np.abs(np.log(nest / duct)),
            "beside_lumens": np.sqrt(share(np.asarray(clear, np.float32), _NEST_UM / 2)),
            "open_space": np.sqrt(share(np.asarray(clear, np.float32), _DUCT_UM)),
            "spindle_neighbours": around.mean(self._spindle, ones, _NEST_UM),
            "lymphoid_neighbours": around.mean(self._lymphoid, ones, _NEST_UM),
            "single_cells": around.mean((1 - self._grouped) * (1 - self._spindle), ones, _DUCT_UM),
        }

    def _look(self) -> Columns:
        colours = nucleus_colours(self._nuclei)
        strays = [
            colours[name] - self._around.mean(colours[name], self._ones, _DUCT_UM)
            for name in ("nuclear_blueness", "nuclear_pinkness")
        ]
        step = round(FOCUS_MPP / RASTER_MPP)
        fine, coarse = (
            self._around.at(plane.repeat(step, axis=0).repeat(step, axis=1), _NEST_UM)
            for plane in np.moveaxis(self._maps.detail, 2, 0)
        )
        return colours | {
            "patch_contrast": np.tanh(colours["nuclear_contrast"] / self._darkness),
            "hue_variation": np.hypot(*strays),
            "sharpness": np.sqrt(fine / np.maximum(coarse, 1)),
            "darkness": self._darkness,
            "lamp": self._lamp,
            "ruler": self._ruler,
        }
