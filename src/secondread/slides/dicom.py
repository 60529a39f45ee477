"""DICOM whole-slide images: the instances of one series, as a pyramid."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import BinaryIO

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.uid import VLWholeSlideMicroscopyImageStorage

from secondread.errors import SecondreadError
from secondread.slides.dicom_frames import Frames
from secondread.slides.pyramid import Level, Pyramid, Samples, SharedFile, damage_reported
from secondread.slides.seen import Gaps

_EPIFLUORESCENCE = "111743"
_INCOMPLETE = "The DICOM slide lacks some of its frames or files. Copy the whole folder again."


def read_header(file: BinaryIO) -> Dataset:
    """Everything before the pixels, where the file is left."""
    file.seek(0)
    return pydicom.dcmread(file, stop_before_pixels=True)


def is_scan(header: Dataset) -> bool:
    """False for label, overview and thumbnail instances, and for anything but a slide."""
    return header.get(
        "SOPClassUID"
    ) == VLWholeSlideMicroscopyImageStorage and "VOLUME" in header.get("ImageType", ())


def require_one_slide(headers: Sequence[Dataset]) -> None:
    if not headers:
        raise SecondreadError(
            "There is no DICOM whole-slide scan here, only labels, overviews or other kinds of "
            "DICOM. Give the folder that holds the slide's VOLUME instances."
        )
    if len({header.get("SeriesInstanceUID") for header in headers}) > 1:
        raise SecondreadError(
            "The folder holds several DICOM series. Put each slide in a folder of its own."
        )


def read_dicom(files: Sequence[SharedFile]) -> Pyramid:
    instances = []
    for file in files:
        header = read_header(file.file)
        if is_scan(header):
            instances.append(Frames(file, header, file.file.tell()))
    require_one_slide([instance.header for instance in instances])
    by_width = defaultdict(list)
    for instance in instances:
        by_width[instance.header.TotalPixelMatrixColumns].append(instance)
    groups = [by_width[width] for width in sorted(by_width, reverse=True)]
    header = groups[0][0].header
    paths = header.get("OpticalPathSequence") or [Dataset()]
    lights = [code for path in paths for code in path.get("IlluminationTypeCodeSequence", ())]
    return Pyramid(
        [_level(group) for group in groups],
        _stated_mpp(header),
        "rgb" if header.SamplesPerPixel == 3 else "grey",
        paths[0].get("ICCProfile"),
        any(code.get("CodeValue") == _EPIFLUORESCENCE for code in lights),
    )


def _stated_mpp(header: Dataset) -> tuple[float, float] | None:
    for shared in header.get("SharedFunctionalGroupsSequence", ()):
        for measures in shared.get("PixelMeasuresSequence", ()):
            if spacing_mm := measures.get("PixelSpacing"):
                return round(1e3 * spacing_mm[1], 9), round(1e3 * spacing_mm[0], 9)
    return None


def _level(instances: list[Frames]) -> Level:
    """The instances of one size: the parts of a concatenation, or several planes of focus."""
    header = instances[0].header
    places = np.empty((0, 2), np.int64)

    def decode(indices: Sequence[int]) -> list[Samples | None]:
        tiles: dict[int, Samples] = {}
        for number, instance in enumerate(instances):
            wanted = [index for index in indices if places[index, 0] == number]
            frames = instance.fetch(places[wanted, 1].tolist()) if wanted else []
            for index, content in zip(wanted, frames, strict=True):
                with damage_reported("the tile at x {}, y {}".format(*level.box(index))):
                    tiles[index] = instance.decode(content)
        return [tiles.get(index) for index in indices]

    width, height = header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows
    level = Level(width, height, header.Columns, header.Rows, decode)
    places = _places(instances, level)
    absent = (places[:, 0] < 0).reshape(-1, level.columns)
    return replace(level, gaps=Gaps.of(absent, header.Columns, header.Rows))


def _places(instances: list[Frames], level: Level) -> Samples:
    """(tiles, 2): the instance and the frame that hold each tile, or -1 where none was scanned."""
    places = np.full((level.tile_count, 2), -1)
    first = instances[0].header
    if len(instances) < int(first.get("InConcatenationTotalNumber") or 0):
        raise SecondreadError(_INCOMPLETE)
    is_full = first.get("DimensionOrganizationType") == "TILED_FULL"
    for number, instance in enumerate(instances):
        header = instance.header
        if is_full:
            middle_plane = int(header.get("TotalPixelMatrixFocalPlanes") or 1) // 2
            start = int(header.get("ConcatenationFrameOffsetNumber") or 0)
            tiles = np.arange(instance.count) + start - middle_plane * level.tile_count
        else:
            tiles = _sparse_tiles(header, level)
        frames = np.flatnonzero((tiles >= 0) & (tiles < level.tile_count))
        places[tiles[frames]] = np.column_stack([np.full(len(frames), number), frames])
    if is_full and (places < 0).any():
        raise SecondreadError(_INCOMPLETE)
    return places


def _sparse_tiles(header: Dataset, level: Level) -> Samples:
    """The tile that each frame is, or -1 for frames outside the middle plane of focus."""
    groups = header.get("PerFrameFunctionalGroupsSequence")
    if not groups and level.tile_count == 1:
        return np.zeros(1, np.int64)
    positions = [group.PlanePositionSlideSequence[0] for group in groups]
    x = np.array([at.ColumnPositionInTotalImagePixelMatrix for at in positions]) - 1
    y = np.array([at.RowPositionInTotalImagePixelMatrix for at in positions]) - 1
    if (x % level.tile_width_px).any() or (y % level.tile_height_px).any():
        raise SecondreadError(
            "The DICOM slide's frames overlap or lie off a regular grid. Export it as TILED_FULL."
        )
    tiles = y // level.tile_height_px * level.columns + x // level.tile_width_px
    depths = np.array([float(at.get("ZOffsetInSlideCoordinateSystem") or 0) for at in positions])
    # Tile by tile, since scanners follow the section's surface and no one depth has every tile.
    order = np.lexsort((depths, tiles))
    _, starts, counts = np.unique(tiles[order], return_index=True, return_counts=True)
    return np.where(np.isin(np.arange(len(tiles)), order[starts + counts // 2]), tiles, -1)
