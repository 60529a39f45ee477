"""Coverage, counted upwards: tissue is scored only where it was seen, in focus and given a score.

All other tissue is unread, and has a cause. `seen_map` settles what was seen, from the survey's
map and the tiles'. `with_regions` and `with_squares` then keep what was given a score.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from secondread.arrays import BoolArray
from secondread.cover import Cover, TissueMap, count_cover
from secondread.geometry import Window
from secondread.masks import bridged, disc, grown, pieces, smaller_than, wider_than
from secondread.messages import from_shape
from secondread.rasters import fill, trace, window_at, window_over
from secondread.v1.common_pb2 import Frame
from secondread.v1.result_pb2 import Coverage, Gap
from secondread_gateway.verdicts import bars_a_mild_class

_LISTED_GAPS = 200
_LEAST_GAP_UM2 = 1_000.0  # A speck of dust covers less.
_ISLAND_UM2 = 4_000.0  # Too little is seen in a smaller island for it to break up a gap.
_BESIDE_UM = 32.0
_FAT_CELL_UM = 120.0
_LUMEN_UM = 160.0  # Wider than a fat cell, and than the space between the cells of a sparse cancer.
_LARGEST_BLURRED_LUMEN_UM2 = 50_000.0
_RIM_UM = 16.0  # A featureless place is this much wider than found, since its edge is sharp.
_LINING_UM = 24.0
_LINED = 0.95  # Of its edge has two nuclei that near.
_MOSTLY = 0.75


def seen_map(asked: TissueMap, tiles: Iterable[TissueMap], failed: Iterable[Window]) -> TissueMap:
    """The survey's map, with its usable tissue as the tiles found it at working resolution."""
    seen = replace(asked, cover=np.full_like(asked.cover, Cover.NOT_SCORED))
    for window in failed:
        seen.cropped(window_at(window, seen.mpp)).cover[:] = Cover.UNREADABLE
    for tile in tiles:
        _paste(tile, seen)
    np.copyto(seen.cover, asked.cover, where=asked.cover != Cover.TISSUE.value)
    _settle_featureless(seen)
    return seen


def mask_of(tiles: Iterable[TissueMap], like: TissueMap) -> BoolArray:
    """The pixels of `like` that are set in any of the tiles' maps."""
    whole = replace(like, cover=np.zeros_like(like.cover))
    for tile in tiles:
        _paste(tile, whole)
    return whole.cover > 0


def _paste(tile: TissueMap, whole: TissueMap) -> None:
    part = whole.cropped(window_at(tile.window, whole.mpp))
    rows, columns = part.cells(tile.mpp)
    rows, columns = rows - tile.y_px, columns - tile.x_px
    down = (rows >= 0) & (rows < tile.cover.shape[0])
    across = (columns >= 0) & (columns < tile.cover.shape[1])
    part.cover[np.ix_(down, across)] = tile.cover[np.ix_(rows[down], columns[across])]


def _settle_featureless(seen: TissueMap) -> None:
    """A place with no detail is a lumen, a cyst's contents or blur, by what lies around it."""
    cover, mpp = seen.cover, seen.mpp
    soft = (cover == Cover.PLAIN.value) | (cover == Cover.BLUR.value)
    for box, piece in pieces(soft, _LEAST_GAP_UM2, mpp):
        if _is_cyst(seen, box, piece):
            own = seen.cropped(box).cover  # Something blurred may lie in it.
            own[piece & ~wider_than(own == Cover.BLUR.value, 2 * _RIM_UM, mpp)] = Cover.LUMEN
    cover[cover == Cover.PLAIN.value] = Cover.BLUR
    clear, blur = cover == Cover.CLEAR.value, cover == Cover.BLUR.value
    if blur.any():
        wide = bridged(blur, _FAT_CELL_UM, mpp)
        wide |= smaller_than(~wide, _LARGEST_BLURRED_LUMEN_UM2, mpp, enclosed=True)
        blur |= clear & wide
        blur |= seen.seen & grown(wider_than(blur, 3 * _RIM_UM, mpp), _RIM_UM, mpp)
        cover[cover == Cover.BLUR.value] = Cover.TISSUE
        blur &= ~smaller_than(blur, _LEAST_GAP_UM2, mpp)
        cover[blur] = Cover.BLUR
        clear &= ~blur
    cover[clear | (cover == Cover.NUCLEUS.value)] = Cover.TISSUE
    cover[wider_than(clear, _LUMEN_UM, mpp)] = Cover.LUMEN


def _is_cyst(seen: TissueMap, box: Window, piece: BoolArray) -> bool:
    """Plain, with a lining of nuclei. Blur and opaque ink have no lining."""
    if np.mean(seen.cropped(box).cover[piece] == Cover.PLAIN.value) < _MOSTLY:
        return False
    mpp = seen.mpp
    around = seen.cropped(box.padded(round((_RIM_UM + _LINING_UM) / mpp) + 2))
    own = np.zeros(around.cover.shape, np.bool_)
    own[box.within(around.window)] = piece
    own = grown(own | (around.cover == Cover.CLEAR.value), _RIM_UM, mpp)
    edge = grown(own, mpp, mpp) & ~own
    nuclei = (around.cover == Cover.NUCLEUS.value).view(np.uint8)
    lining = cv2.filter2D(nuclei, -1, disc(2 * _LINING_UM, mpp), borderType=cv2.BORDER_CONSTANT) > 1
    return bool(edge.any() and lining[edge].mean() >= _LINED)


def inside(whole: TissueMap, outline_um: BaseGeometry) -> tuple[TissueMap, BoolArray]:
    """A view of the map around an outline, and the mask of the outline in it."""
    if outline_um.is_empty:
        return whole.cropped(replace(whole.window, width_px=1, height_px=1)), np.zeros((1, 1), bool)
    part = whole.cropped(window_over(outline_um.bounds, whole.mpp).padded(1))
    return part, fill(outline_um, part.window)


def with_regions(seen: TissueMap, regions: Iterable[tuple[BaseGeometry, Cover]]) -> TissueMap:
    """Each outline comes with `TISSUE` if it was given a score, or else with the cause."""
    scores = replace(seen, cover=np.full_like(seen.cover, Cover.NOT_SCORED))
    for outline_um, outcome in sorted(regions, key=lambda region: -region[1]):
        part, mask = inside(scores, outline_um)
        part.cover[mask] = outcome
    np.copyto(scores.cover, seen.cover, where=seen.cover != Cover.TISSUE.value)
    return scores


def with_squares(seen: TissueMap, scored: BoolArray, given: BoolArray) -> TissueMap:
    """Masks of the map: the squares that have a score, and those that the classifier was given."""
    cover = seen.cover.copy()
    lost = (cover == Cover.TISSUE.value) & ~scored
    cover[lost] = Cover.NOT_SCORED
    cover[lost & given] = Cover.UNLIKE_TRAINING_DATA
    return replace(seen, cover=cover)


def measure(scored: TissueMap, suspicious: BoolArray, tissue_um2: float, frame: Frame) -> Coverage:
    """The map's areas, scaled to `tissue_um2` since its pixels overhang outlines, and its gaps."""
    counts = count_cover(scored.cover)
    areas_um2 = (tissue_um2 * (counts / max(counts[1:].sum(), 1))).tolist()
    causes = [kind for kind in Cover if kind >= Cover.PEN and counts[kind]]
    gaps = _gaps(scored, suspicious, frame) if causes else []
    return Coverage(
        tissue_um2=tissue_um2,
        scored_um2=tissue_um2 * (counts[1 : Cover.PEN].sum() / max(counts[1:].sum(), 1)),
        left_out_um2={kind.name.lower(): areas_um2[kind] for kind in causes},
        largest_gap_um=max((gap.width_um for gap in gaps), default=0),
        gaps=gaps,
    )


def _gaps(scored: TissueMap, suspicious: BoolArray, frame: Frame) -> list[Gap]:
    mpp, unread = scored.mpp, scored.unread
    unread |= smaller_than(~unread, _ISLAND_UM2, mpp, enclosed=True)
    near = grown(suspicious, _BESIDE_UM, mpp) if suspicious.any() else suspicious
    found = []
    for box, piece in pieces(unread, _LEAST_GAP_UM2, mpp):
        at = box.within(replace(scored.window, x_px=0, y_px=0))
        depth = cv2.distanceTransform(np.pad(piece, 1).view(np.uint8), cv2.DIST_L2, 5)
        _, radius_px, _, (x_px, y_px) = cv2.minMaxLoc(depth)
        box = replace(box, x_px=box.x_px + scored.x_px, y_px=box.y_px + scored.y_px)
        causes = np.bincount(scored.cover[at][piece], minlength=len(Cover))[Cover.PEN :]
        gap = Gap(
            cause=Cover(Cover.PEN + int(causes.argmax())).name.lower(),
            area_um2=np.count_nonzero(piece) * mpp**2,
            width_um=round((2 * radius_px - 1) * mpp),
            x=round((box.x_px + x_px - 0.5) * mpp / frame.mpp_x, 1),
            y=round((box.y_px + y_px - 0.5) * mpp / frame.mpp_y, 1),
            suspicious=bool(near[at][piece].any()),
        )
        found.append((gap, box, piece))
    found.sort(key=lambda one: _gravity(one[0]))
    for gap, box, piece in found[:_LISTED_GAPS]:
        outline_um = trace(piece, box).simplify(mpp / 2)
        gap.polygons.extend(from_shape(in_pixels(outline_um, frame)))
    return [gap for gap, _, _ in found[:_LISTED_GAPS]]


def _gravity(gap: Gap) -> tuple[bool, float]:
    return not bars_a_mild_class(gap), -gap.width_um


def in_pixels(shape_um: BaseGeometry, frame: Frame) -> BaseGeometry:
    return shapely.transform(shape_um, lambda xy: (xy / (frame.mpp_x, frame.mpp_y)).round(2))


def summed(coverages: Sequence[Coverage]) -> Coverage:
    left_out: Counter[str] = Counter()
    for coverage in coverages:
        left_out.update(coverage.left_out_um2)
    return Coverage(
        tissue_um2=sum(coverage.tissue_um2 for coverage in coverages),
        scored_um2=sum(coverage.scored_um2 for coverage in coverages),
        left_out_um2=left_out,
        largest_gap_um=max((coverage.largest_gap_um for coverage in coverages), default=0),
        gaps=sorted((gap for one in coverages for gap in one.gaps), key=_gravity)[:_LISTED_GAPS],
    )
