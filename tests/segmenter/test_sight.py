import numpy as np

from secondread import synthetic
from secondread.geometry import Window
from secondread.outlines import Nuclei
from secondread.synthetic.tissue import GLASS
from secondread_segmenter.measuring.measurements import measure_tile
from secondread_segmenter.measuring.sight import map_sight


def test_most_nuclei_that_the_tissues_edge_slices_are_left_out_but_no_large_one():
    drawn = synthetic.field(
        False, 1, width_px=1024, height_px=1024, foci=[synthetic.Focus(330, 90, 90)]
    )
    rgb, labels, tile = drawn.rgb.copy(), drawn.labels.copy(), Window(0, 0, 1024, 1024, 0.5)
    rgb[:, 700:], labels[:, 700:] = GLASS, 0
    nuclei = Nuclei.from_labels(labels, tile)
    measured = measure_tile(lambda window: rgb[window.within(tile)], tile, tile, nuclei)
    sound = map_sight(rgb, np.zeros(labels.shape, np.uint8), 0.5, measured).sound

    sliced, small = nuclei.boxes[:, 0] + nuclei.boxes[:, 2] == 700, nuclei.areas_um2 < 18
    large = nuclei.areas_um2 > 45
    assert (sliced & small).sum() > 3 and sound[sliced & small].mean() < 0.5
    assert (sliced & large).any() and sound[large].all()
    assert sound[nuclei.centroids_um[:, 0] < 340].mean() > 0.9
