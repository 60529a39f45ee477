"""Ventana, Philips and Trestle TIFFs. OpenSlide places tiles; tifffile says which are absent."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from defusedxml import ElementTree
from tifffile import TiffFile, TiffPage

from secondread.arrays import BoolArray
from secondread.errors import SecondreadError
from secondread.slides.pyramid import CUT_SHORT, Scan, SharedFile, scanner_name
from secondread.slides.seen import Gaps
from secondread.slides.vendor import VendorSlide, holds_all

_SCANNER_PROPERTIES = {
    "Ventana": ("ventana.ScannerModel",),
    "Philips": ("philips.DICOM_MANUFACTURERS_MODEL_NAME",),
    "Trestle": (),
}


def read_vendor_tiff(vendor: str, tiff: TiffFile, file: SharedFile, stack: ExitStack) -> Scan:
    pages = [page.aspage() for page in tiff.pages]
    pages = [page for page in pages if page.is_tiled]
    if vendor == "Ventana":
        pages = [page for page in pages if "level=" in page.description]
    full, *reduced = [_stored_tiles(page, file) for page in pages]
    slide = stack.enter_context(VendorSlide(vendor, {"slide.tif": file}, "slide.tif"))
    usable = [
        holds_all(level, full, downsample)
        for level, downsample in zip(reduced, slide.downsamples[1:], strict=False)
    ]
    gaps, overlap_px = _gaps(pages[0], full, slide), None
    if gaps and vendor != "Philips":
        overlap_px = max(pages[0].tilewidth - gaps.width_px, pages[0].tilelength - gaps.height_px)
    pyramid = replace(slide.pyramid(usable, gaps, overlap_px), icc_profile=pages[0].iccprofile)
    models = (slide.properties.get(name) for name in _SCANNER_PROPERTIES[vendor])
    return Scan([pyramid], scanner_name(vendor, *models))


def _stored_tiles(page: TiffPage, file: SharedFile) -> BoolArray:
    """(rows, columns) of the first plane."""
    spans = np.array([page.dataoffsets, page.databytecounts], np.int64)
    if spans.sum(axis=0).max() > file.size:
        raise SecondreadError(CUT_SHORT)
    rows, columns = -(-page.imagelength // page.tilelength), -(-page.imagewidth // page.tilewidth)
    return np.reshape(spans[1, : rows * columns] > 0, (rows, columns))


def _gaps(page: TiffPage, stored: BoolArray, slide: VendorSlide) -> Gaps | None:
    if stored.all():
        return None
    if "openslide.region[0].x" not in slide.properties:  # Any overlap is the same everywhere.
        return _spread(stored, page, slide, page.imagewidth, page.imagelength)
    areas = ElementTree.fromstring(page.tags[700].value.rstrip(b"\0")).iter("ImageInfo")
    grids = [
        (int(area.attrib["NumRows"]), int(area.attrib["NumCols"]))
        for area in areas
        if area.get("AOIScanned") == "1"
    ]
    if grids == [stored.shape]:
        rows, columns = stored.shape
        return _spread(stored, page, slide, columns * page.tilewidth, rows * page.tilelength)
    if sum(rows * columns for rows, columns in grids) > stored.sum():
        raise SecondreadError(
            "The Ventana slide lacks tiles inside its scanned areas. Export it again."
        )
    return None  # Only tiles between the areas are absent, and OpenSlide shows those as such.


def _spread(
    stored: BoolArray, page: TiffPage, slide: VendorSlide, width_px: int, height_px: int
) -> Gaps:
    """The gaps of a grid that is so many pixels as stored, and smaller once overlapped."""
    rows, columns = stored.shape
    across = page.tilewidth - (width_px - slide.width_px) / max(columns - 1, 1)
    down = page.tilelength - (height_px - slide.height_px) / max(rows - 1, 1)
    return Gaps(np.pad(~stored, ((0, 1), (0, 1)), mode="edge"), across, down)
