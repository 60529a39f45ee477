import io

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image

from secondread import messages, synthetic
from secondread.errors import SecondreadError
from secondread.geometry import Frame, Window
from secondread.outlines import Nuclei
from secondread.serving.measurements import load_measurements
from secondread.slides import Slide
from secondread.v1 import nuclei_pb2, work_pb2
from secondread.v1.pictures_pb2 import DrawTilesRequest
from secondread_segmenter.measuring.measurements import measure_tile
from secondread_segmenter.nuclei import segmenters
from secondread_segmenter.nuclei.label_image import write_label_image
from secondread_segmenter.stages import tiles as stage
from secondread_segmenter.stages.labels import write_labels
from secondread_segmenter.stages.nuclei import fit_segmenter
from secondread_segmenter.stages.pictures import draw_tiles

TILES = Window(0, 0, 300, 280, 0.5).tiles(160)


@pytest.fixture
def picture(tmp_path, register):
    """Registers 150 by 140 µm of tissue at a resolution."""

    def make(seed=0, mpp=0.5):
        size = {"width_px": round(150 / mpp), "height_px": round(140 / mpp)}
        field = synthetic.field(True, seed, mpp=mpp, **size)
        Image.fromarray(field.rgb).save(tmp_path / f"{seed}.png")
        return register(tmp_path / f"{seed}.png", mpp), field

    return make


def fit(workspace, name="", **fields):
    return fit_segmenter(nuclei_pb2.FitSegmenterRequest(name=name, **fields), workspace)


def segment(workspace, ref, part, tiles=TILES):
    tiles = map(messages.from_window, tiles)
    request = nuclei_pb2.SegmentTilesRequest(slide=ref, tiles=tiles, part=part)
    return list(stage.segment_tiles(request, workspace).tiles)


def test_no_name_takes_the_default_and_an_unknown_one_lists_the_choices(workspace):
    assert fit(workspace) == fit(workspace, segmenters.DEFAULT)
    with pytest.raises(SecondreadError, match="gmm, network, stain"):
        fit(workspace, "hovernet")


def test_the_mixture_is_fitted_once_and_travels_in_the_part(workspace, picture):
    def fit_on(ref):
        region = work_pb2.Region(outline=shapely.box(0, 0, 150, 140).wkb)
        return fit(workspace, "gmm", samples=[work_pb2.SlideRegions(slide=ref, regions=[region])])

    (first, _), (second, field) = picture(0), picture(1)
    assert fit_on(first) == fit_on(first) != fit_on(second)
    found = sum(tile.nuclei for tile in segment(workspace, second, fit_on(first).part))
    assert found == pytest.approx(field.labels.max(), rel=0.5)


def test_a_tile_is_computed_once_and_changing_any_input_misses_the_cache(
    workspace, picture, monkeypatch
):
    ref, part, tile = picture()[0], fit(workspace, "stain").part, TILES[:1]
    first = segment(workspace, ref, part, tile)
    changed = [
        segment(workspace, picture(1)[0], part, tile),
        segment(workspace, work_pb2.SlideRef(sha256=ref.sha256, mpp=0.55), part, tile),
        segment(workspace, ref, fit(workspace, "network").part, tile),
        segment(workspace, ref, part, [Window(0, 0, 160, 152, 0.5)]),
    ]
    assert len({tiles[0].table for tiles in [first, *changed]}) == 5
    monkeypatch.delattr(stage, "tile_nuclei")
    assert segment(workspace, ref, part, tile) == first


@pytest.mark.parametrize("name", ["network", "stain"])
def test_one_call_measures_and_draws_as_separate_reads_would(workspace, picture, name):
    ref, tiles = picture(mpp=0.3)[0], list(map(messages.from_window, TILES))
    request = nuclei_pb2.SegmentTilesRequest(
        slide=ref, tiles=tiles, part=fit(workspace, name).part, shrinks=[1, 4]
    )
    for request.pictures in "fresh", "cached":
        response = stage.segment_tiles(request, workspace)
        assert list(response.pictured) == tiles
    apart = DrawTilesRequest(slide=ref, tiles=response.tiles, shrinks=[1, 4], output="apart")
    draw_tiles(apart, workspace)
    assert len(set(map(workspace.store.get, ["fresh", "cached", "apart"]))) == 1
    with workspace.slide(ref) as slide:
        for tile, found, stored in zip(TILES, response.tiles, response.measured, strict=True):
            nuclei = Nuclei.from_table(workspace.table(found.table))
            expected = measure_tile(slide.read, slide.frame.whole(0.5), tile, nuclei)
            np.testing.assert_equal(load_measurements(stored, workspace).nuclei, expected.nuclei)


def test_a_tile_is_read_once(workspace, picture, monkeypatch):
    ref, reads, read_seen = picture(mpp=0.3)[0], [], Slide.read_seen
    monkeypatch.setattr(Slide, "read_seen", lambda *a, **k: reads.append(a) or read_seen(*a, **k))
    tiles, part = map(messages.from_window, TILES), fit(workspace).part
    request = nuclei_pb2.SegmentTilesRequest(slide=ref, tiles=tiles, part=part, pictures="zip")
    stage.segment_tiles(request, workspace)
    assert len(reads) == len(TILES)


def test_a_corrupt_tile_fails_alone(workspace, register, tmp_path):
    path = tmp_path / "slide.tif"
    rgb = synthetic.field(True, 0, width_px=1280, height_px=256).rgb
    tifffile.imwrite(path, rgb, tile=(256, 256), compression="zlib")
    with tifffile.TiffFile(path) as tiff:
        offset = tiff.pages[0].dataoffsets[-1]
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(64))
    tiles = Window(0, 0, 1280, 256, 0.5).tiles(640)
    good, bad = segment(workspace, register(path, 0.5), fit(workspace).part, tiles)
    assert good.nuclei > 50
    assert not good.HasField("error")
    assert bad.error.message
    assert not bad.table


@pytest.mark.parametrize("tile", [Window(0, 0, 64, 64, 1.0), Window(9000, 0, 64, 64, 0.5)])
def test_a_tile_off_the_grid_is_refused(workspace, picture, tile):
    with pytest.raises(SecondreadError, match="must lie on the slide"):
        segment(workspace, picture()[0], fit(workspace).part, [tile])


@pytest.mark.parametrize("mpp", [0.25, 0.5, 0.75])
def test_labels_have_the_inputs_size_and_number_nuclei_in_order(workspace, picture, mpp):
    ref, field = picture(mpp=mpp)
    tiles = segment(workspace, ref, fit(workspace).part)
    write_labels(nuclei_pb2.WriteLabelsRequest(slide=ref, tiles=tiles, output="out/l"), workspace)
    labels = np.asarray(Image.open(io.BytesIO(workspace.store.get("out/l"))))
    nuclei = Nuclei.concatenate([Nuclei.from_table(workspace.table(t.table)) for t in tiles])
    assert np.array_equal(labels, nuclei.paint(Window(0, 0, *field.labels.shape[::-1], mpp)))
    assert np.mean((labels > 0) == (field.labels > 0)) > 0.9


def test_labels_past_65535_do_not_wrap_and_empty_tiles_are_not_loaded():
    frame, file = Frame(2000, 1100, 0.5, 0.5), io.BytesIO()
    tiles = frame.whole(0.5).tiles(600)
    dots = np.zeros((600, 600), np.int32)
    dots[::2, ::2] = np.arange(1, 90_001).reshape(300, 300)
    nuclei = {1: Nuclei.from_labels(dots, tiles[1])}
    counts = [0, 90_000] + [0] * (len(tiles) - 2)
    write_label_image(file, frame, tiles, counts, nuclei.__getitem__)
    file.seek(0)
    assert np.array_equal(tifffile.imread(file), np.pad(dots, ((0, 500), (600, 800))))


def test_a_slide_with_no_nuclei_gives_a_blank_label_image():
    file = io.BytesIO()
    write_label_image(file, Frame(700, 30, 0.25, 0.25), [], [], {}.__getitem__)
    assert np.array_equal(np.asarray(Image.open(file)), np.zeros((30, 700)))
