"""SVS, NDPI, SCN, OME-TIFF and other TIFFs: which pages are the scenes, and their levels."""

import logging
import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile, TiffFileError, TiffPage, TiffPageSeries

from secondread import limits
from secondread.errors import Code, SecondreadError
from secondread.slides import tiff_metadata
from secondread.slides.formats import needs_converting
from secondread.slides.likeness import shows_the_same
from secondread.slides.pyramid import CUT_SHORT, Colours, Pyramid, Scan, SharedFile
from secondread.slides.resolution import plausible
from secondread.slides.tiff_tiles import Page, tiff_level

# tifffile logs what it finds odd, with header text that may name a patient.
logging.getLogger("tifffile").disabled = True

_DESCRIBED_AS_LABEL = re.compile(r"^(label|macro)\b", re.IGNORECASE | re.MULTILINE)
_VENDORS_SERIES = ("svs", "ndpi", "qpi", "avs")  # tifffile knows which pages these keep where.
_NDPI_TAG, _XMP_TAG = 65420, 700
_SPREAD = "The image is spread over several files, or lacks a part. Export it as one file."


def read_tiff(file: SharedFile, stack: ExitStack) -> Scan:
    tiff = _parse(file)
    _check_directories(tiff, file)
    if vendor := _vendor_for_openslide(tiff):
        from secondread.slides.tiff_vendors import read_vendor_tiff

        return read_vendor_tiff(vendor, tiff, file, stack)
    maker = str(tiff.pages.first.tags.valueof("Make", ""))
    if maker.startswith("Olympus Soft Imaging") and not (tiff.is_sis or tiff.is_ome):
        raise needs_converting("Olympus VSI")
    listed = tiff_metadata.listed_images(tiff)
    scenes = _listed_scenes(tiff, file, listed) if listed else _only_scene(tiff, file)
    if not scenes:
        raise SecondreadError("The file holds only a label or an overview. Give the scan itself.")
    return Scan(scenes, tiff_metadata.scanner(tiff))


def _parse(file: SharedFile) -> TiffFile:
    def parsed(**flags: bool) -> TiffFile:
        file.file.seek(0)
        # The name is fixed, and other files are not followed, so that only the content matters.
        return TiffFile(file.file, name="slide", _multifile=False, **flags)  # type: ignore[arg-type]

    # NDPI has a classic TIFF's signature and 64-bit offsets, which tifffile tells only by name.
    head = file.read(0, 12)
    if head.startswith(b"II*\0") and int.from_bytes(head[4:], "little") < file.size:
        with suppress(TiffFileError, IndexError):
            if _NDPI_TAG in (tiff := parsed(is_ndpi=True)).pages.first.tags:
                return tiff
    return parsed()


def _check_directories(tiff: TiffFile, file: SharedFile) -> None:
    """tifffile stops quietly at a directory beyond the end, which is what half a copy has."""
    count = 0
    for count, _ in enumerate(tiff.pages, 1):
        if count > limits.MAX_TIFF_PAGES:
            raise SecondreadError(
                f"The image has more than {limits.MAX_TIFF_PAGES:,} pages. "
                "Export the one picture to assess.",
                Code.TOO_LARGE,
            )
    link_at = tiff.pages.next_page_offset
    if not count or link_at is None or any(file.read(link_at, tiff.tiff.offsetsize)):
        raise SecondreadError(CUT_SHORT)


def _vendor_for_openslide(tiff: TiffFile) -> str | None:
    first = tiff.pages.first
    if tiff.is_philips:
        return "Philips"
    if first.software.startswith("MedScan") and first.is_tiled:
        return "Trestle"
    # A converter may copy the XMP, but not the levels' descriptions.
    if "iScan" in str(first.tags.valueof(_XMP_TAG, "")) and any(
        "level=" in page.aspage().description for page in tiff.pages
    ):
        return "Ventana"
    return None


def _listed_scenes(
    tiff: TiffFile, file: SharedFile, listed: Sequence[tiff_metadata.Listed]
) -> list[Pyramid]:
    """Each image that the XML lists is a scene, unless it is a label or an overview."""
    if tiff.series[0].kind in ("ome", "scn") and len(tiff.series) == len(listed):
        scenes = [
            (_pyramid(tiff, file, series.levels), image)
            for series, image in zip(tiff.series, listed, strict=True)
            if image.is_scan
        ]
    elif len(listed) == 1:  # The XML does not match the pages, as after some editors.
        scenes = [(pyramid, listed[0]) for pyramid in _only_scene(tiff, file)]
    else:
        raise SecondreadError(_SPREAD)
    return [
        replace(
            pyramid,
            mpp=image.mpp or pyramid.mpp,
            fluorescence=image.fluorescence or pyramid.fluorescence,
        )
        for pyramid, image in scenes
        if not _is_overview(image, listed)
    ]


def _is_overview(image: tiff_metadata.Listed, listed: Sequence[tiff_metadata.Listed]) -> bool:
    """Beside a scan, a picture that states a resolution coarser than any microscope's."""
    has_scan = any(other.is_scan and other.mpp and plausible(other.mpp) for other in listed)
    return has_scan and image.mpp is not None and min(image.mpp) > limits.MAX_MPP


def _only_scene(tiff: TiffFile, file: SharedFile) -> list[Pyramid]:
    """The largest picture that is not a label. Every other must be a reduced copy of it."""
    pictures = [level for series in tiff.series for level in series.levels if not _is_label(level)]
    if not pictures:
        return []
    scan, *others = sorted(pictures, key=_pixels, reverse=True)
    levels, unproven = [scan], []
    for other in others:
        page = other.keyframe
        marked = page.is_reduced or page.is_subifd or page.is_mask
        if marked or (scan.kind in _VENDORS_SERIES and _pixels(other) < _pixels(scan) / 3):
            # Labels are marked as reduced too, but are not stored as the scan is.
            stored_alike = page.is_tiled == scan.keyframe.is_tiled or tiff.is_ndpi
            levels += [other] if stored_alike and _has_proportions(page, scan.keyframe) else []
        elif _has_proportions(page, scan.keyframe):
            unproven.append(len(levels))
            levels.append(other)
        else:
            raise _several_pictures()
    pyramid = _pyramid(tiff, file, levels)
    if not all(shows_the_same(pyramid, number - 1, number) for number in unproven):
        raise _several_pictures()
    return [pyramid]


def _pyramid(tiff: TiffFile, file: SharedFile, levels: Sequence[TiffPageSeries]) -> Pyramid:
    scan = levels[0]
    page = scan.keyframe
    return Pyramid(
        [tiff_level(file, level.keyframe, _planes(level)) for level in levels],
        tiff_metadata.stated_mpp(tiff, page),
        _colours(page, len(_planes(scan))),
        page.iccprofile or tiff.pages.first.iccprofile,
        tiff_metadata.is_fluorescence(tiff, scan),
    )


def _pixels(series: TiffPageSeries) -> int:
    return series.keyframe.imagewidth * series.keyframe.imagelength


def _is_label(series: TiffPageSeries) -> bool:
    return bool(
        tiff_metadata.NOT_THE_SCAN.fullmatch(series.name)
        or _DESCRIBED_AS_LABEL.search(series.keyframe.description)
    )


def _has_proportions(page: TiffPage, full: TiffPage) -> bool:
    scale = page.imagewidth / full.imagewidth
    return (
        scale < 0.75
        and abs(full.imagelength * scale - page.imagelength)
        <= 1 + full.imagelength / full.imagewidth
        and (page.samplesperpixel, page.dtype) == (full.samplesperpixel, full.dtype)
    )


def _several_pictures() -> SecondreadError:
    return SecondreadError(
        "The file holds several pictures, and does not say that they are scenes of one slide. "
        "Export each as a file of its own, or all as one OME-TIFF."
    )


def _planes(series: TiffPageSeries) -> list[Page]:
    """One page, or three that are red, green and blue. Of a focus stack, the middle plane."""
    outer = len(series.shape) - len(series.keyframe.shape)
    numbers = np.arange(len(series)).reshape(series.shape[:outer])
    grey = series.keyframe.samplesperpixel == 1
    chosen: list[int | slice] = []
    for axis, size in zip(series.axes, numbers.shape, strict=False):
        if axis == "Z" or size == 1:
            chosen.append(size // 2)
        elif grey and size == 3 and axis != "T" and slice(None) not in chosen:
            chosen.append(slice(None))
        elif axis == "C":
            chosen.append(0)
        else:
            raise _several_pictures()
    pages = [series[number] for number in np.ravel(numbers[tuple(chosen)]).tolist()]
    if None in pages:
        raise SecondreadError(_SPREAD)
    return [page for page in pages if page is not None]


def _colours(page: TiffPage, planes: int) -> Colours:
    if page.photometric == PHOTOMETRIC.SEPARATED and page.samplesperpixel >= 4:
        return "cmyk"
    if page.photometric == PHOTOMETRIC.PALETTE and planes == 1:
        return "rgb"
    if page.photometric not in (0, 1, 3, PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR):
        raise SecondreadError("The image's colours are not RGB, CMYK or grey. Export it as RGB.")
    return "rgb" if planes * page.samplesperpixel >= 3 else "grey"
