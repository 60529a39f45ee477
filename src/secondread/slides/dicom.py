"""A DICOM series as scenes and their levels, by what its instances state.

wsidicom's own grouping ignores Pyramid UID, and passes over instances that it cannot open.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from math import dist

from pydicom import Dataset

from secondread.slides.dicom_frames import Instance
from secondread.slides.dicom_levels import Frames
from secondread.slides.dicom_series import identity, scans_among
from secondread.slides.pyramid import Pyramid, Scan, SharedFile, scanner_name

_EPIFLUORESCENCE = "111743"
_SAME_ORIGIN_UM = 20
_SPACING_ERROR = 0.02  # Spacings are rounded, or worked out from rounded sizes.


@dataclass(eq=False)
class _Image:
    """One area at one resolution. The finest of a scene holds the others as `reduced`."""

    frames: Frames
    reduced: list["_Image"] = field(default_factory=list)

    def __post_init__(self) -> None:
        header = self.header = self.frames.first.header
        self.size_px = header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows
        self.tile_px = header.Columns, header.Rows
        spacing = self.frames.first.dataset.pixel_spacing
        self.mpp = spacing and (round(1e3 * spacing.width, 9), round(1e3 * spacing.height, 9))
        self.pyramid = header.get("PyramidUID") or None
        self.origin_um = None
        for origin in header.get("TotalPixelMatrixOriginSequence") or ():
            offsets = [origin.get(f"{axis}OffsetInSlideCoordinateSystem") for axis in "XY"]
            self.origin_um = [1e3 * float(offset or 0) for offset in offsets]

    def starts_elsewhere(self, other: "_Image") -> bool:
        if not (self.origin_um and other.origin_um):
            return False
        pixels_um = [*(self.mpp or ()), *(other.mpp or ()), 0]
        return dist(self.origin_um, other.origin_um) > _SAME_ORIGIN_UM + 2 * max(pixels_um)

    def may_share_scene(self, other: "_Image") -> bool:
        """Whether nothing that the two state sets them apart."""
        return len({self.pyramid, other.pyramid} - {None}) < 2 and not self.starts_elsewhere(other)

    def extents_um(self) -> list[tuple[float, float]]:
        """The least and most that each side can span. Whole tiles may be mostly padding."""
        return [
            ((size - (1 if size % tile else tile)) * mpp / (1 + _SPACING_ERROR), (size + 1) * mpp)
            for size, tile, mpp in zip(self.size_px, self.tile_px, self.mpp or (), strict=False)
        ]

    def is_level_of(self, full: "_Image") -> bool:
        if not (self.mpp and full.mpp and self.mpp[0] > full.mpp[0] * (1 + _SPACING_ERROR)):
            return False
        sides = list(zip(self.extents_um(), full.extents_um(), strict=True))
        covers = all(most >= least for (_, most), (least, _) in sides)
        fits = all(least <= most for (least, _), (_, most) in sides)
        return covers and (fits or self.is_copy_of(full))

    def is_copy_of(self, full: "_Image") -> bool:
        """Whether it says that it was made from that scene."""
        resampled = "RESAMPLED" in self.header.ImageType and self.size_px < full.size_px
        stated = (self.pyramid and full.pyramid) or (self.origin_um and full.origin_um)
        return bool(resampled and stated)


def read_dicom(files: Sequence[SharedFile]) -> Scan:
    scans = scans_among({file: identity(file.file) for file in files})
    images = _images([Instance(file) for file in scans])
    scenes: list[_Image] = []
    for image in sorted(images, key=lambda image: (image.mpp or (9e9,), -image.size_px[0])):
        near = [scene for scene in scenes if image.may_share_scene(scene)]
        owners = [scene for scene in near if image.is_level_of(scene)]
        if len(owners) == 1:
            owners[0].reduced.append(image)
        elif not owners and not any(map(image.is_copy_of, near)):
            scenes.append(image)
        # Otherwise its scene or its scale is unclear, and a finer image shows all that it does.
    scenes.sort(key=lambda scene: (int(scene.header.get("InstanceNumber") or 0), _uids(scene)))
    header = scenes[0].header
    scanner = scanner_name(header.get("Manufacturer"), header.get("ManufacturerModelName"))
    return Scan([_pyramid(scene) for scene in scenes], scanner)


def _uids(image: _Image) -> tuple[str, str]:
    return str(image.pyramid), str(image.header.SOPInstanceUID)


def _images(instances: Sequence[Instance]) -> list[_Image]:
    """Concatenations are joined, and then the planes of focus of one area."""
    parts: defaultdict[Hashable, list[Instance]] = defaultdict(list)
    for instance in instances:
        header = instance.header
        whole = header.get("ConcatenationUID") or instance.dataset.uids.concatenation
        if not whole and "ConcatenationFrameOffsetNumber" in header:
            whole = header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows
        parts[whole or instance].append(instance)
    images: list[_Image] = []
    for image in (_Image(Frames(group)) for group in parts.values()):
        if not any(
            (image.size_px, image.tile_px, image.mpp) == (other.size_px, other.tile_px, other.mpp)
            and image.may_share_scene(other)
            and other.frames.add_plane(image.frames)
            for other in images
        ):
            images.append(image)
    return images


def _pyramid(scene: _Image) -> Pyramid:
    levels = [scene.frames.level((1, 1))]
    for image in scene.reduced:
        assert image.mpp and scene.mpp
        x, y = (_whole_if_near(its / full) for its, full in zip(image.mpp, scene.mpp, strict=True))
        levels.append(image.frames.level((x, y)))
    paths = scene.header.get("OpticalPathSequence") or [Dataset()]
    lights = [code for path in paths for code in path.get("IlluminationTypeCodeSequence", ())]
    return Pyramid(
        levels,
        scene.mpp,
        "rgb" if scene.header.SamplesPerPixel == 3 else "grey",
        paths[0].get("ICCProfile"),
        any(code.get("CodeValue") == _EPIFLUORESCENCE for code in lights),
    )


def _whole_if_near(ratio: float) -> float:
    return round(ratio) if abs(round(ratio) - ratio) < _SPACING_ERROR * ratio else ratio
