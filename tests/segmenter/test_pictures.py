import base64
import io
import json

import numpy as np
import pytest
import shapely.geometry
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from secondread import archives, synthetic
from secondread.errors import Code, SecondreadError
from secondread.geometry import Frame, Window
from secondread.outlines import Nuclei
from secondread.v1.pictures_pb2 import DrawTilesRequest, WriteOutlinesRequest
from secondread.v1.work_pb2 import Tile, TileTable
from secondread_segmenter.pictures import views
from secondread_segmenter.pictures.detections import detections
from secondread_segmenter.stages.pictures import draw_tiles, write_outlines

TILE = Window(1024, 2048, 40, 30, 0.5)


@pytest.fixture
def nuclei():
    labels = np.zeros((30, 40), np.int32)
    labels[2:9, 3:14], labels[15:25, 20:29], labels[15, 20] = 1, 2, 0
    return Nuclei.from_labels(labels, TILE)


@given(st.integers(1, 300_000), st.integers(1, 300_000), st.floats(0.05, 8))
def test_the_overview_is_bounded_and_never_near_full_resolution(width_px, height_px, mpp):
    window = views.overview_window(Frame(width_px, height_px, mpp, mpp))
    assert min(window.width_px, window.height_px) > 0
    assert max(window.width_px, window.height_px) <= 4096
    assert window.mpp >= 4 * mpp


def test_damage_is_grey_and_other_failures_are_raised():
    def read(window, code=Code.BAD_INPUT):
        if window.x_px:
            raise SecondreadError("Damaged.", code)
        return np.zeros((window.height_px, window.width_px, 3), np.uint8)

    window = Window(0, 0, 600, 10, 8)
    row = views.readable_pixels(read, window)[0, :, 0]
    assert (row[0], row[-1]) == (0, views.UNREADABLE_GREY)
    with pytest.raises(SecondreadError):
        views.readable_pixels(lambda piece: read(piece, Code.UNAVAILABLE), window)


def test_packed_masks_lose_nothing(nuclei):
    packed = {k: base64.b64decode(v) for k, v in views.packed_masks(nuclei, TILE).items()}
    assert np.frombuffer(packed["boxes"], "<i2").tolist() == [3, 2, 11, 7, 20, 15, 9, 10]
    bits = np.unpackbits(np.frombuffer(packed["masks"], np.uint8), bitorder="little")
    assert (bits[: len(nuclei.masks)] == nuclei.masks).all()


def test_detections_are_closed_in_level_0_pixels_without_nans(nuclei):
    frame = Frame(9000, 9000, 0.25, 0.125)
    text = detections(nuclei, {"grey": np.array([1.5, np.nan])}, frame, first_id=7)
    _, *features = json.loads(f"[0{text}]")
    measurements = [feature["properties"]["measurements"] for feature in features]
    assert measurements == [{"id": 7, "grey": 1.5}, {"id": 8}]
    ring = features[0]["geometry"]["coordinates"][0]
    assert ring[0] == ring[-1]
    assert shapely.geometry.shape(features[0]["geometry"]).bounds == (2054, 8200, 2076, 8228)
    assert detections(nuclei.select(np.zeros(2, bool)), {}, frame, 7) == ""


def test_a_tile_is_drawn_at_each_size(workspace, register, tmp_path, nuclei):
    rgb = synthetic.field(False, 0, width_px=301, height_px=200).rgb
    Image.fromarray(rgb).save(tmp_path / "field.png")
    tile = Tile(x_px=100, width_px=201, height_px=200, mpp=0.5)
    table = TileTable(tile=tile, table=workspace.put_table("nuclei", nuclei.to_table()))
    slide = register(tmp_path / "field.png", 0.5)
    request = DrawTilesRequest(slide=slide, tiles=[table], shrinks=[1, 4], output="bundle")
    assert list(draw_tiles(request, workspace).tiles) == [tile]
    files = archives.unpack(workspace.store.get("bundle"), "bundle")
    assert set(files) == {"100-0-1.jpg", "100-0-4.jpg", "100-0.js"}
    assert Image.open(io.BytesIO(files["100-0-4.jpg"])).size == (51, 50)
    drawn = np.asarray(Image.open(io.BytesIO(files["100-0-1.jpg"])), int)
    assert np.abs(drawn - rgb[:, 100:]).mean() < 6


def test_outlines_need_the_same_tiles_measurements(workspace):
    with pytest.raises(SecondreadError, match="same tiles"):
        write_outlines(WriteOutlinesRequest(tiles=[TileTable(nuclei=1)]), workspace)
