"""SVS, NDPI, OME-TIFF and other TIFFs: which pages are the scan, and what the header states."""

import logging
import re

import numpy as np
from defusedxml import ElementTree
from tifffile import PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from secondread import limits
from secondread.errors import Code, SecondreadError
from secondread.slides.pyramid import CUT_SHORT, Colours, Pyramid, SharedFile
from secondread.slides.resolution import MICROMETRES_PER_INCH, mpp_from_density
from secondread.slides.tiff_tiles import Page, tiff_level

# tifffile logs what it finds odd, with header text that may name a patient.
logging.getLogger("tifffile").disabled = True

_NOT_THE_SCAN = re.compile(r"(label|macro|overview|thumbnail|map)( image)?", re.IGNORECASE)
_DESCRIBED_AS_LABEL = re.compile(r"^(label|macro)\b", re.IGNORECASE | re.MULTILINE)
_TIFF_UNITS_UM = {2: MICROMETRES_PER_INCH, 3: 1e4, 4: 1e3, 5: 1.0}
_NAMED_UNITS_UM = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6} | dict.fromkeys(
    ("µm", "\u03bcm", "um", "micron", "microns", "\\u00B5m"), 1.0
)
_NDPI_FILTER_TAG = 65434
_SECOND_SCAN_PIXELS = 4_000_000


def read_tiff(file: SharedFile) -> Pyramid:
    file.file.seek(0)
    # The name is fixed, and other files are not followed, so that only the content matters.
    tiff = TiffFile(file.file, name="slide", _multifile=False)
    _check_directories(tiff, file)
    scan, *reduced = _scan_levels(tiff)
    page, planes = scan.keyframe, _planes(scan)
    return Pyramid(
        [tiff_level(file, level.keyframe, _planes(level)) for level in (scan, *reduced)],
        _stated_mpp(tiff, page),
        _colours(page, len(planes)),
        page.iccprofile or tiff.pages.first.iccprofile,
        _is_fluorescence(tiff, scan),
    )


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


def _scan_levels(tiff: TiffFile) -> list[TiffPageSeries]:
    """The largest picture that is not a label or a macro image, then its reduced copies."""
    pictures = [series for series in tiff.series if not _is_label(series)]
    if tiff.is_scn and len(pictures) > 1:
        del pictures[0]  # Leica's macro image comes first, and its name does not say so.
    if not pictures:
        raise SecondreadError("The file holds only a label or an overview. Give the scan itself.")
    scan, *others = sorted(pictures, key=_pixels, reverse=True)
    levels = [level for level in scan.levels if not _is_label(level)]
    for other in others:
        if _is_reduced_copy(other.keyframe, scan.keyframe):
            levels += other.levels if other.keyframe.is_tiled else []
        elif _pixels(other) > min(_SECOND_SCAN_PIXELS, _pixels(scan) / 2):
            raise _several_pictures()
    return sorted(levels, key=_pixels, reverse=True)


def _pixels(series: TiffPageSeries) -> int:
    return series.keyframe.imagewidth * series.keyframe.imagelength


def _is_label(series: TiffPageSeries) -> bool:
    return bool(
        _NOT_THE_SCAN.fullmatch(series.name)
        or _DESCRIBED_AS_LABEL.search(series.keyframe.description)
    )


def _is_reduced_copy(page: TiffPage, full: TiffPage) -> bool:
    scale = page.imagewidth / full.imagewidth
    return (
        scale < 0.75
        and abs(full.imagelength * scale - page.imagelength)
        <= 1 + full.imagelength / full.imagewidth
        and (page.samplesperpixel, page.dtype) == (full.samplesperpixel, full.dtype)
    )


def _several_pictures() -> SecondreadError:
    return SecondreadError(
        "The file holds several pictures, and a verdict on one would pass for all of them. "
        "Export each as a file of its own."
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
        raise SecondreadError("The image is spread over several files. Export it as one file.")
    return [page for page in pages if page is not None]


def _colours(page: TiffPage, planes: int) -> Colours:
    if page.photometric == PHOTOMETRIC.SEPARATED and page.samplesperpixel >= 4:
        return "cmyk"
    if page.photometric == PHOTOMETRIC.PALETTE and planes == 1:
        return "rgb"
    if page.photometric not in (0, 1, 3, PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR):
        raise SecondreadError("The image's colours are not RGB, CMYK or grey. Export it as RGB.")
    return "rgb" if planes * page.samplesperpixel >= 3 else "grey"


def _is_fluorescence(tiff: TiffFile, scan: TiffPageSeries) -> bool:
    description = tiff.pages.first.description
    return bool(
        (tiff.is_ndpi and scan.keyframe.tags.valueof(_NDPI_FILTER_TAG))
        or scan.sizes.get("channel", 1) not in (1, 3)
        or re.search(r'(IlluminationType="Epif|ContrastMethod="F)luorescence"', description)
    )


def _stated_mpp(tiff: TiffFile, page: TiffPage) -> tuple[float, float] | None:
    """The vendor's own field where there is one, since the TIFF tags often hold a screen's dpi."""
    description = tiff.pages.first.description
    if aperio := re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", description):
        mpp = float(aperio[1].replace(",", "."))
        return mpp, mpp
    if tiff.is_ome and (ome := _ome_mpp(description, page)):
        return ome
    if tiff.is_philips:
        spacings = re.findall(r'"DICOM_PIXEL_SPACING"[^>]*>([^<]+)', description)
        pairs = [[1e3 * float(n) for n in re.findall(r"\d[\d.eE+-]*", text)] for text in spacings]
        return min(((x, y) for y, x in pairs), default=None)
    unit_um = _TIFF_UNITS_UM.get(page.resolutionunit, 0)
    if tiff.is_imagej:
        unit_um = _NAMED_UNITS_UM.get((tiff.imagej_metadata or {}).get("unit", ""), unit_um)
    densities = [page.tags.valueof(tag, (0, 1)) for tag in ("XResolution", "YResolution")]
    across, down = (count / units if units else 0 for count, units in densities)
    return mpp_from_density(across, down, unit_um) if unit_um else None


def _ome_mpp(description: str, page: TiffPage) -> tuple[float, float] | None:
    for pixels in ElementTree.fromstring(description).iterfind(".//{*}Pixels"):
        sizes_um = [
            float(size) * _NAMED_UNITS_UM.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
            for axis in "XY"
            if (size := pixels.get(f"PhysicalSize{axis}"))
        ]
        if sizes_um and pixels.get("SizeX") == str(page.imagewidth):
            return sizes_um[0], sizes_um[-1]
    return None
