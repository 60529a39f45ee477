import json

import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely.geometry
import tifffile
from bs4 import BeautifulSoup
from PIL import Image

from secondread import synthetic, triage
from secondread.client.annotations import read_regions
from secondread.client.maps import read_map
from secondread.messages import from_shape, to_shape
from secondread.qupath import CORE_COLOURS, annotation
from secondread.v1 import result_pb2 as pb
from secondread.v1.common_pb2 import Annotations, ArraySpec, DrawnRegion
from secondread.v1.featurizer_pb2 import ExportNucleiRequest
from secondread.v1.work_pb2 import Tile
from secondread_gateway.reports import qupath
from secondread_gateway.reports.heat import pins
from secondread_gateway.reports.scenery import Scenery
from secondread_segmenter.cores.artefacts import Status
from tests.gateway.report_cases import CLASSES, MARKUP, heated, judged, measured, reported, running


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with running(tmp_path_factory.mktemp("store")) as run:
        yield run


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("slide") / "slide.tiff"
    synthetic.write_slide(path, width_px=2200, height_px=900, lesions=1, lesion_um=200)
    return path


@pytest.fixture(scope="module")
def specimen(run, path):
    ring = shapely.box(100, 100, 800, 800) - shapely.box(300, 300, 400, 400)
    pair = shapely.box(1100, 200, 1500, 700) | shapely.box(1600, 200, 2100, 700)
    shapes = {MARKUP: ring, "pair": pair, "": shapely.box(900, 400, 910, 410)}
    drawn = [DrawnRegion(name=name, polygons=from_shape(shape)) for name, shape in shapes.items()]
    return measured(run, path, annotations=Annotations(regions=drawn))


def page_in(folder):
    return BeautifulSoup((folder / "report.html").read_text("utf-8"), "html.parser")


def features_in(path):
    return json.loads(path.read_text("utf-8"), parse_constant=pytest.fail)["features"]


def test_every_file_that_the_page_names_is_beside_it(run, specimen, tmp_path):
    page = page_in(reported(run, specimen, judged(specimen), tmp_path))
    named = [tag.get("src") or tag["href"] for tag in page.select("[src], [href]:not(#back)")]
    assert len(named) > 8
    assert all((tmp_path / name).is_file() for name in named)
    assert "Redistribution" in (tmp_path / "report/openseadragon.LICENSE.txt").read_text()
    assert "not a medical device" in page.text
    assert not page.select(".synthetic")
    assert not (tmp_path / "nuclei.geojson").exists()


@pytest.mark.parametrize(
    ("status", "headline"), [(pb.NEEDS_REVIEW, "Needs review"), (pb.CANNOT_ASSESS, "Cannot assess")]
)
def test_what_is_not_decided_never_looks_benign(run, specimen, tmp_path, status, headline):
    result = judged(specimen, [(status, 0)])
    page = page_in(reported(run, specimen, result, tmp_path))
    assert page.h1.text == headline
    assert not page.select(".mildest")
    assert "Both classes are plausible." in page.select_one("#verdict").text
    classes = {
        feature["properties"]["classification"]["name"]
        for feature in features_in(tmp_path / "regions.geojson")
    }
    assert ("Leans benign" in classes) == (status == pb.NEEDS_REVIEW)


def test_a_decided_banner_states_the_error_rates_and_the_page_names_the_model(
    run, specimen, tmp_path
):
    result = judged(specimen)
    result.model_name, result.error_rates.miss_rate = MARKUP, 0.025
    result.error_rates.false_alarm_rate = 0.1
    page = page_in(reported(run, specimen, result, tmp_path))
    assert "2.5% of malignant patients as milder" in page.select_one("#verdict").text
    assert "10% of benign patients as worse" in page.select_one("#verdict").text
    assert page.select_one("#model").text == MARKUP


def test_nothing_that_a_blind_reader_is_sent_depends_on_the_answer(run, specimen, tmp_path):
    one, other = judged(specimen), judged(specimen, [(pb.NEEDS_REVIEW, 0)])
    other.regions.reverse()
    other.coverage.gaps.add(cause="unlike_training_data", suspicious=True)
    folders = (
        reported(run, heated(specimen, (100, 100)), one, tmp_path / "one"),
        reported(run, specimen, other, tmp_path / "other"),
    )
    first, second = (
        {p.name: p.read_bytes() for p in (folder / "blind.html", *folder.glob("report/*"))}
        for folder in folders
    )
    differing = {name for name in first if first[name] != second.get(name)}
    assert differing == {"answer-ranking.js", "answer-why-0.js", "answer-heat.png"}


def test_a_region_is_numbered_at_its_most_suspicious_square(specimen):
    result = judged(specimen)
    rank = next(index for index, region in enumerate(result.regions) if region.name == "pair")
    assert pins(result, heated(specimen, (990, 160)).heat)[rank] == (992, 160)


def test_users_text_stays_text(run, specimen, tmp_path):
    result = judged(specimen)
    result.slide_id = result.accession = result.specimen_id = MARKUP
    result.notes.append(MARKUP)
    result.synthetic = True
    page = page_in(reported(run, specimen, result, tmp_path))
    assert page.select_one("#slide-id").text == MARKUP
    assert not page.select("img, script:not([src])")
    assert page.select(".synthetic")


def test_regions_geojson_has_the_results_outlines_and_can_be_read_back(run, specimen, tmp_path):
    result = judged(specimen)
    features = features_in(reported(run, specimen, result, tmp_path) / "regions.geojson")
    for feature, region in zip(features, result.regions, strict=True):
        assert shapely.geometry.shape(feature["geometry"]).equals(to_shape(region.polygons))
        measurements = feature["properties"]["measurements"]
        assert (measurements["id"], measurements.get("rank", 0)) == (region.id, region.rank)
    assert features[0]["properties"]["measurements"]["area_um2_median"] > 5
    assert features[-1]["properties"]["classification"]["name"] == "Not scored"
    assert len(read_regions(tmp_path / "regions.geojson").regions) == 3


def test_nuclei_geojson_agrees_with_the_table_of_nuclei(run, specimen, tmp_path, monkeypatch):
    monkeypatch.setattr(qupath, "_TILES_A_CALL", 2)
    reported(run, specimen, judged(specimen), tmp_path, nucleus_outlines=True)
    request = ExportNucleiRequest(slide=specimen.ref, tiles=specimen.measured, output="table")
    run.featurizer.ExportNuclei(request)
    with run.workspace.store.open("table") as file:
        table = pq.read_table(file)
    features = features_in(tmp_path / "nuclei.geojson")
    shapes = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    centres = np.column_stack([table["x"], table["y"]])
    assert len(specimen.nuclei) > 2
    assert np.abs(shapely.get_coordinates(shapely.centroid(shapes)) - centres).max() < 1
    for name in ("id", "axis_ratio"):
        values = [feature["properties"]["measurements"][name] for feature in features]
        assert values == pytest.approx(table[name].to_pylist())
    assert not (tmp_path / "outlines").exists()


def test_blank_glass_has_a_report_and_empty_collections(run, tmp_path):
    Image.new("RGB", (300, 200), "#f4f4f4").save(tmp_path / "glass.png")
    glass = measured(run, tmp_path / "glass.png", mpp=0.5)
    result = judged(glass, [(pb.CANNOT_ASSESS, 0)])
    page = page_in(reported(run, glass, result, tmp_path, nucleus_outlines=True))
    assert page.h1.text == "Cannot assess"
    assert features_in(tmp_path / "regions.geojson") == []
    assert features_in(tmp_path / "nuclei.geojson") == []


def test_unreadable_tiles_do_not_fail_the_report(run, path, tmp_path):
    with tifffile.TiffFile(path) as tiff:
        start, size = tiff.pages[0].dataoffsets[0], tiff.pages[0].databytecounts[0]
    content = bytearray(path.read_bytes())
    content[start : start + size] = bytes(size)
    (tmp_path / "damaged.tiff").write_bytes(content)
    damaged = measured(run, tmp_path / "damaged.tiff")
    assert damaged.unreadable
    page = page_in(reported(run, damaged, judged(damaged, [(pb.CANNOT_ASSESS, 0)]), tmp_path))
    assert page.h1.text == "Cannot assess"
    assert not (tmp_path / "report/0-0-1.jpg").exists()
    assert (tmp_path / "report/1024-0-1.jpg").exists()


def test_an_array_shows_each_core_and_patient_by_result(run, tmp_path):
    plan = synthetic.write_array(tmp_path / "a.tiff", rows=2, columns=3, mpp=1, core_um=220)
    spec = ArraySpec(map=read_map(plan.map_path))
    spec.map.entries[0].control = True
    spec.map.entries[1].patient = MARKUP
    array = measured(run, plan.path, array=spec)
    answers = [(pb.DECIDED, 0), (pb.CANNOT_ASSESS, 0), (pb.NEEDS_REVIEW, 0), (pb.DECIDED, 1)]
    result = judged(array, answers)
    page = page_in(reported(run, array, result, tmp_path))
    titles = ["Control", "benign", "Cannot assess", "Needs review, leans benign", "malignant"]
    assert [tag.text for tag in page.select("#cores .tag")] == titles
    by_urgency = [tag["class"][1] for tag in page.select_one("#patients").select(".tag")[:4]]
    assert by_urgency == ["worse", "unassessed", "review", "mildest"]
    assert not page.select("img, script:not([src])")
    with Image.open(tmp_path / "array.png") as picture:
        colours = {colour for _, colour in picture.getcolors(1 << 24)}
    assert {triage.read_verdict(core, CLASSES).colour for core in result.cores} <= colours
    undecided = page_in(reported(run, array, judged(array, answers[2:3]), tmp_path))
    assert [tag.text for tag in undecided.select("#verdict .tag, .rates")] == [
        "4 × Needs review, leans benign"
    ]


def test_each_decided_class_has_its_own_colour():
    classes = [f"grade {number}" for number in range(20)]
    verdicts = [pb.Result(status=pb.DECIDED, label=name) for name in classes]
    assert len({triage.read_verdict(one, classes).hex for one in verdicts}) == 20


@pytest.mark.parametrize(
    "boxes",
    [[(0, 0, 700, 460)], [(0, 0, 1024, 900), (2048, 0, 152, 900)], [(2048, 1024, 152, 90)], []],
)
def test_tiles_lie_on_the_viewers_grid(boxes):
    tiles = [Tile(x_px=x, y_px=y, width_px=w, height_px=h, mpp=0.5) for x, y, w, h in boxes]
    pitch = Scenery(Tile(), tiles).pitch_px
    assert pitch > 0
    assert all(x % pitch == y % pitch == 0 and max(w, h) <= pitch for x, y, w, h in boxes)


def test_every_core_status_has_the_colour_that_qupath_requires():
    square = from_shape(shapely.box(0, 0, 9, 9))
    for status in Status:
        feature = annotation(square, "core", status, CORE_COLOURS[status])
        assert len(feature["properties"]["classification"]["color"]) == 3
