"""One tile's nuclei. The tile is read with a margin, and keeps the nuclei centred in it."""

from collections.abc import Callable

from secondread.arrays import ByteArray
from secondread.geometry import Frame, Window
from secondread.outlines import Nuclei
from secondread_segmenter.nuclei.network import STRIDE_PX
from secondread_segmenter.nuclei.segmenters import Segmenter

MPP = 0.5
MIN_AREA_UM2 = 5.0
MAX_LENGTH_UM = 40.0


def tile_nuclei(
    read: Callable[[Window], ByteArray], frame: Frame, tile: Window, segmenter: Segmenter
) -> Nuclei:
    """The nuclei whose centroid is in `tile`, whole even where they cross its edge."""
    margin_px = segmenter.margin_px
    left_px, top_px = margin_px + tile.x_px % STRIDE_PX, margin_px + tile.y_px % STRIDE_PX
    window = Window(
        tile.x_px - left_px,
        tile.y_px - top_px,
        left_px + tile.width_px + margin_px,
        top_px + tile.height_px + margin_px,
        MPP,
    ).clipped(frame.whole(MPP))
    nuclei = Nuclei.from_labels(segmenter.label(read(window)), window)
    lengths_um = nuclei.boxes[:, 2:].max(axis=1) * MPP
    plausible = (nuclei.areas_um2 >= MIN_AREA_UM2) & (lengths_um <= MAX_LENGTH_UM)
    return nuclei.select(plausible & nuclei.centred_in(tile))
