"""What a TIFF's header states: its scenes' resolutions, its light and its scanner."""

import re
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from defusedxml import ElementTree
from tifffile import TiffFile, TiffPage, TiffPageSeries

from secondread.slides.pyramid import scanner_name
from secondread.slides.resolution import MICROMETRES_PER_INCH, mpp_from_density

NOT_THE_SCAN = re.compile(
    r"(slide )?(label|macro|macro mask|overview|preview|thumbnail|map)( image)?", re.IGNORECASE
)
_TIFF_UNITS_UM = {2: MICROMETRES_PER_INCH, 3: 1e4, 4: 1e3, 5: 1.0}
_NAMED_UNITS_UM = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6} | dict.fromkeys(
    ("µm", "\u03bcm", "um", "micron", "microns", "\\u00B5m"), 1.0
)
_NDPI_FILTER_TAG = 65434


@dataclass(frozen=True)
class Listed:
    """One image of an OME-TIFF or a Leica SCN, as its XML lists it."""

    is_scan: bool
    mpp: tuple[float, float] | None
    fluorescence: bool


def listed_images(tiff: TiffFile) -> list[Listed] | None:
    """In the order of tifffile's series. None for a format that has no such list."""
    if not (tiff.is_ome or tiff.is_scn):
        return None
    root = ElementTree.fromstring(tiff.pages.first.description)
    if tiff.is_ome:
        return [_ome_image(image) for image in root.iterfind("{*}Image")]
    return [
        _leica_image(image, collection)
        for collection in root.iterfind("{*}collection")
        for image in collection.iterfind("{*}image")
    ]


def _ome_image(image: Element) -> Listed:
    (pixels,) = image.iterfind("{*}Pixels")
    sizes_um = [
        float(size) * _NAMED_UNITS_UM.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
        for axis in "XY"
        if (size := pixels.get(f"PhysicalSize{axis}"))
    ]
    return Listed(
        not NOT_THE_SCAN.fullmatch(image.get("Name", "")),
        (sizes_um[0], sizes_um[-1]) if sizes_um else None,
        any(
            channel.get("IlluminationType") == "Epifluorescence"
            or channel.get("ContrastMethod") == "Fluorescence"
            for channel in pixels.iterfind("{*}Channel")
        ),
    )


def _leica_image(image: Element, collection: Element) -> Listed:
    """The macro image is the one whose view, in nanometres, is the whole glass."""
    (view,), (pixels,) = image.iterfind("{*}view"), image.iterfind("{*}pixels")
    sides = "sizeX", "sizeY"
    x, y = (int(view.attrib[side]) / int(pixels.attrib[side]) / 1e3 for side in sides)
    return Listed(
        any(view.get(side) != collection.get(side) for side in sides),
        (x, y),
        image.findtext(".//{*}illuminationSource", "brightfield") != "brightfield",
    )


def is_fluorescence(tiff: TiffFile, scan: TiffPageSeries) -> bool:
    return bool(
        (tiff.is_ndpi and scan.keyframe.tags.valueof(_NDPI_FILTER_TAG))
        or scan.sizes.get("channel", 1) not in (1, 3)
    )


def stated_mpp(tiff: TiffFile, page: TiffPage) -> tuple[float, float] | None:
    """Aperio's own field where there is one, since the TIFF tags often hold a screen's dpi."""
    if aperio := re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", tiff.pages.first.description):
        mpp = float(aperio[1].replace(",", "."))
        return mpp, mpp
    unit_um = _TIFF_UNITS_UM.get(page.resolutionunit, 0)
    if tiff.is_imagej:
        unit_um = _NAMED_UNITS_UM.get((tiff.imagej_metadata or {}).get("unit", ""), unit_um)
    densities = [page.tags.valueof(tag, (0, 1)) for tag in ("XResolution", "YResolution")]
    across, down = (count / units if units else 0 for count, units in densities)
    return mpp_from_density(across, down, unit_um) if unit_um else None


def scanner(tiff: TiffFile) -> str:
    """Only from fields for the maker and model: those beside them hold serial numbers and names."""
    first = tiff.pages.first
    if tiff.is_svs:
        model = re.search(
            r"\|ScannerType = ([^|]+)|\AAperio Leica Biosystems (\w+)", first.description
        )
        return scanner_name("Aperio", model and (model[1] or model[2]))
    if tiff.is_scn:
        model = re.search(r'<device [^>]*?model="([^";]+)', first.description)
        return scanner_name("Leica", model and model[1])
    if tiff.is_ome:
        for found in ElementTree.fromstring(first.description).iterfind(".//{*}Microscope"):
            return scanner_name(found.get("Manufacturer"), found.get("Model"))
    return scanner_name(first.tags.valueof("Make"), first.tags.valueof("Model"))
