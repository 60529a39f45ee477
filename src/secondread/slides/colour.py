"""Stored samples to 8-bit sRGB, with white where nothing was scanned."""

import io
from functools import cached_property, lru_cache

import cv2
import numpy as np
from PIL import Image, ImageCms

from secondread.arrays import ByteArray
from secondread.slides.pyramid import Pyramid, Samples
from secondread.slides.seen import Seen

_BAND_SAMPLES = 400_000
_CHANNELS = {"grey": 1, "rgb": 3, "cmyk": 4}
_FULL_SCALES = (1, 255, 1023, 4095, 16383, 65535)
_BLACK = 8  # Pen ink and the darkest nuclei are lighter than this in some channel.
_RINGING = 64
_UNSCANNED_SPAN_PX = 64
_SPECK_PIXELS = 8
_KEPT_PROFILES = 2  # The scenes of a slide, and the slides of a scanner, share one.


class ColourConverter:
    """Converts each tile of one image in the same way."""

    def __init__(self, pyramid: Pyramid) -> None:
        self._pyramid = pyramid

    def to_srgb(self, tile: Samples) -> tuple[ByteArray, ByteArray | None]:
        """(h, w, 3) from (h, w, samples), and `Seen` for each pixel unless all were scanned.

        Transparent and black areas become white.
        """
        pixels = self.to_rgb(tile)
        unscanned = _black_areas(pixels)
        if self._srgb_table is not None:
            pixels = _looked_up(pixels, self._srgb_table)
        pixels = np.require(pixels, requirements=["C", "W"])
        seen = None
        if unscanned is not None:
            pixels = np.maximum(pixels, unscanned[..., None])
            seen = unscanned & np.uint8(Seen.BLACKED_OUT)
        if (alpha := self._alpha(tile)) is not None:
            absent = (alpha < 128) * np.uint8(Seen.ABSENT)
            seen = absent if seen is None else np.maximum(seen, absent)
        return pixels, seen

    def to_rgb(self, tile: Samples) -> ByteArray:
        """(h, w, 3) over white, with black areas kept and no RGB profile applied."""
        colours, count = self._pyramid.colours, _CHANNELS[self._pyramid.colours]
        pixels = tile[..., :count]
        if pixels.dtype != np.uint8:
            pixels = _to_bytes(pixels, self._full_scale)
        if colours == "grey":
            pixels = np.repeat(pixels, 3, axis=2)
        elif colours == "cmyk":
            inks = Image.frombytes("CMYK", pixels.shape[1::-1], pixels.tobytes())
            pixels = np.array(self._profile.apply(inks) if self._profile else inks.convert("RGB"))
        if (alpha := self._alpha(tile)) is not None:
            ink = cv2.multiply(~pixels, cv2.merge([alpha] * 3), scale=1 / 255)
            pixels = ~np.asarray(ink, np.uint8)
        return np.ascontiguousarray(pixels)

    def _alpha(self, tile: Samples) -> ByteArray | None:
        """(h, w), or None if the tile is opaque."""
        count = _CHANNELS[self._pyramid.colours]
        if tile.shape[2] <= count:
            return None
        alpha = np.ascontiguousarray(tile[..., count])
        if alpha.dtype != np.uint8:
            alpha = _to_bytes(alpha, self._full_scale)
        return alpha if alpha.min() < 255 else None

    @cached_property
    def _full_scale(self) -> float:
        """The value of white. Cameras put 10, 12 or 14 bits in 16, and headers seldom say so."""
        count = _CHANNELS[self._pyramid.colours]
        tiles = self._pyramid.levels[-1].sample_tiles()
        brightest = max(
            (float(np.nan_to_num(tile[..., :count]).max()) for tile in tiles), default=0
        )
        return next((scale for scale in _FULL_SCALES if 0 < brightest <= scale * 1.1), 65535)

    @cached_property
    def _profile(self) -> ImageCms.ImageCmsTransform | None:
        return _transform(self._pyramid.icc_profile or b"", self._pyramid.colours.upper())

    @cached_property
    def _srgb_table(self) -> ByteArray | None:
        return _table(self._profile) if self._profile and self._pyramid.colours == "rgb" else None


@lru_cache(_KEPT_PROFILES)
def _transform(icc_profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if there is no profile, it is sRGB in effect, or it is unusable (as viewers do)."""
    if not icc_profile:
        return None
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile))
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None
    if mode == "RGB":
        probe = np.mgrid[0:256:51, 0:256:51, 0:256:51].reshape(3, 1, -1).T
        moved = np.asarray(transform.apply(Image.fromarray(probe.astype(np.uint8)))) - probe
        if np.abs(moved).max() <= 2:
            return None
    return transform


@lru_cache(_KEPT_PROFILES)
def _table(transform: ImageCms.ImageCmsTransform) -> ByteArray:
    """(128 ** 3, 4): sRGB for the top 7 bits of each channel, and a byte of padding.

    Looking colours up is several times as fast as the colour engine.
    """
    values = np.linspace(0, 255, 128).round().astype(np.uint8)
    colours = np.stack(np.meshgrid(values, values, values, indexing="ij"), axis=3)
    image = transform.apply(Image.fromarray(colours.reshape(128, -1, 3)))
    table = np.array(image.convert("RGBA")).reshape(-1, 4)
    table[-1] = 255  # Transparent areas are white by now, and must stay so.
    return table


def _looked_up(pixels: ByteArray, table: ByteArray) -> ByteArray:
    result = np.empty(pixels.shape, np.uint8)
    for rows in _bands(pixels):
        red, green, blue = (channel.astype(np.uint32) for channel in cv2.split(pixels[rows] >> 1))
        padded = table.take(red << 14 | green << 7 | blue, axis=0)
        result[rows] = cv2.cvtColor(padded, cv2.COLOR_RGBA2RGB)
    return result


def _bands(samples: Samples) -> list[slice]:
    """Rows to convert together, so that a large plain image needs no wider copy of itself."""
    rows = max(_BAND_SAMPLES // samples[0].size, 1)
    return [slice(top, top + rows) for top in range(0, len(samples), rows)]


def _to_bytes(samples: Samples, full_scale: float) -> ByteArray:
    scaled = np.empty(samples.shape, np.uint8)
    for rows in _bands(samples):
        band = np.nan_to_num(samples[rows]).clip(0, full_scale)
        scaled[rows] = np.rint(band * np.float32(255 / full_scale))
    return scaled


def _black_areas(pixels: ByteArray) -> ByteArray | None:
    """255 where a tile is unscanned black, or None if nowhere. Black specks in nuclei are kept.

    An area counts if it is longer than a nucleus, or fills a corner of the tile and so is the end
    of a larger one. Its rim, where compression mixed black with glass, goes with it.
    """
    if cv2.extractChannel(pixels, 2).min() > _BLACK:  # Far quicker, and neither stain takes blue.
        return None
    black = cv2.inRange(pixels, (0, 0, 0), (_BLACK,) * 3)
    if cv2.countNonZero(black) < _SPECK_PIXELS:
        return None
    found = cv2.connectedComponentsWithStats(black, connectivity=4)
    labels, boxes = np.asarray(found[1], np.int32), np.asarray(found[2], np.int32)
    unscanned = boxes[:, 2:4].max(axis=1) >= _UNSCANNED_SPAN_PX
    corners = labels[[0, 0, -1, -1], [0, -1, 0, -1]]
    unscanned[corners] |= boxes[corners, cv2.CC_STAT_AREA] >= _SPECK_PIXELS
    unscanned[0] = False
    if not unscanned.any():
        return None
    areas = (unscanned * np.uint8(255))[labels]
    near = cv2.dilate(areas, np.ones((17, 17), np.uint8))
    areas |= cv2.bitwise_and(near, cv2.inRange(pixels, (0, 0, 0), (_RINGING,) * 3))
    return np.asarray(cv2.dilate(areas, np.ones((3, 3), np.uint8)), np.uint8)
