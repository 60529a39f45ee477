# ruff: noqa: F811
import json
import re

import numpy as np
import pytest
import shapely
from PIL import Image
from playwright.sync_api import expect

from secondread import synthetic
from secondread.client.annotations import read_marks
from secondread.client.index import write_index
from secondread.client.maps import read_map
from secondread.features import FEATURES
from secondread.messages import from_shape, to_shape
from secondread.outlines import Nuclei
from secondread.v1 import result_pb2 as pb
from secondread.v1.common_pb2 import ArraySpec, Ring
from tests.core.test_slide_scenes import write_ome
from tests.gateway.report_browsing import WIDTHS, browser, fits, page  # noqa: F401
from tests.gateway.report_cases import MARKUP, heated, judged, measured, reported, running

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with running(tmp_path_factory.mktemp("store")) as run:
        yield run


@pytest.fixture(scope="module")
def specimen(run, tmp_path_factory):
    path = tmp_path_factory.mktemp("slide") / "slide.tiff"
    synthetic.write_slide(path, width_px=3300, height_px=2000, lesions=1)
    return measured(run, path)


@pytest.fixture(scope="module")
def report(run, specimen, tmp_path_factory):
    result = judged(specimen, [(pb.NEEDS_REVIEW, 1)])
    result.slide_id = result.regions[1].name = result.regions[1].explanation.text = MARKUP
    return reported(run, specimen, result, tmp_path_factory.mktemp("out") / "a #b?"), result


def show(page, folder, fragment=""):
    page.goto((folder / "report.html").as_uri() + fragment)
    expect(page.locator("#why .sentence")).to_be_visible()
    settle(page)


def settle(page):
    """Gives the view in micrometres, once it is still and its pictures have loaded."""
    return page.evaluate("""async () => {
        const { viewer, opened } = report.stage;
        await opened;
        for (let still = 0; still < 5; ) {
            await new Promise(requestAnimationFrame);
            still = viewer.isAnimating() || !viewer.getFullyLoaded() ? 0 : still + 1;
        }
        return report.stage.view;
    }""")


def shows(view, region, mpp=0.5):
    box = shapely.box(view["x"], view["y"], view["x"] + view["width"], view["y"] + view["height"])
    outline = shapely.transform(to_shape(region.polygons), lambda points: points * mpp)
    return box.contains(outline) and outline.envelope.area > box.area / 10


def pixels(page, path):
    page.locator("#stage").screenshot(path=path)
    with Image.open(path) as picture:
        return np.asarray(picture.convert("RGB")).astype(int)


def sheets(page, paper="A4"):
    return len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper)))


def test_it_loads_offline_and_markup_stays_text(page, report):
    show(page, report[0])
    expect(page.locator("h1")).to_have_text("Needs review")
    expect(page.locator("#slide-id")).to_have_text(MARKUP)
    page.click("#next")
    expect(page.locator("#why h3")).to_have_text(MARKUP)
    expect(page.locator("#why .sentence")).to_have_text(MARKUP)
    assert page.evaluate("window.ran") is None


def test_it_zooms_by_button_wheel_and_key(page, report):
    show(page, report[0])
    home = settle(page)["mpp"]
    page.click("#zoom-in")
    assert settle(page)["mpp"] == pytest.approx(home / 2)
    page.hover("#stage")
    page.mouse.wheel(0, -120)
    closer = settle(page)["mpp"]
    assert closer < home / 2.1
    page.focus(".openseadragon-canvas")
    page.keyboard.press("-", delay=200)
    assert settle(page)["mpp"] > closer
    assert any(url.endswith("-1.jpg") for url in page.asked)
    page.click("#home")
    assert settle(page)["mpp"] == pytest.approx(home)


def test_a_click_a_key_or_an_address_jumps_to_a_region_and_says_why(page, report):
    folder, result = report
    show(page, folder, f"#region-{result.regions[4].id}")
    assert shows(settle(page), result.regions[4])
    page.locator("#ranking button").nth(2).click()
    assert shows(settle(page), result.regions[2])
    page.keyboard.press("ArrowDown")
    assert shows(settle(page), result.regions[3])
    expect(page.locator("#why .sentence")).to_have_text(result.regions[3].explanation.text)
    expect(page.get_by_label("75%, towards malignant")).to_be_visible()
    expect(page.locator("#why .plot")).to_contain_text("benign 9 to 30, malignant 20 to 70")


def test_a_click_on_the_slide_chooses_the_region_under_it(page, report):
    folder, result = report
    show(page, folder)
    view, spot = settle(page), to_shape(result.regions[2].polygons)
    x, y = shapely.maximum_inscribed_circle(spot).coords[0]
    at = {"x": (x / 2 - view["x"]) / view["mpp"], "y": (y / 2 - view["y"]) / view["mpp"]}
    page.click("#viewer", position=at)
    expect(page.locator("#why .facts").first).to_contain_text("Rank 3 of")


def test_the_heat_map_switches_off(page, report, tmp_path):
    show(page, report[0])
    heated = pixels(page, tmp_path / "on.png")
    page.uncheck("#show-heat")
    assert (np.abs(heated - pixels(page, tmp_path / "off.png")).max(axis=2) > 20).mean() > 0.3


def test_outlines_are_the_segmenters_and_lie_on_the_nuclei(page, report, run, specimen, tmp_path):
    show(page, report[0])
    table = specimen.nuclei[-2]
    corner = np.array([table.tile.x_px, table.tile.y_px])
    traced = page.evaluate(
        "async (name) => traceNuclei(await load(name)).map((points) => [...points])",
        "{}-{}".format(*corner),
    )
    contours = Nuclei.from_table(run.workspace.table(table.table)).contours_um()
    assert len(contours) > 100
    for points, contour in zip(traced, contours, strict=True):
        ours = shapely.LinearRing((np.reshape(points, (-1, 2)) + corner) * table.tile.mpp)
        assert ours.equals(shapely.LinearRing(contour))

    page.uncheck("#show-heat")
    page.evaluate(
        "([x, y]) => report.stage.jumpTo({ box: [x - 40, y - 40, 80, 80] })",
        contours[len(contours) // 2][0].tolist(),
    )
    view = settle(page)
    plain = pixels(page, tmp_path / "off.png")
    centres = (np.array([c.mean(axis=0) for c in contours]) - (view["x"], view["y"])) / view["mpp"]
    x, y = centres[((centres > 0) & (centres < plain.shape[1::-1])).all(axis=1)].astype(int).T
    assert np.median(plain[y, x, 1]) < np.median(plain[..., 1]) - 30
    with page.expect_request(re.compile(r"\d-\d+\.js$")):
        page.check("#show-nuclei")
    settle(page)
    red, green, _ = pixels(page, tmp_path / "on.png").T
    assert (green > red + 80).sum() > 1000


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_it_prints_to_one_page(page, report, paper):
    show(page, report[0])
    assert sheets(page, paper) == 1
    page.emulate_media(media="print")
    for printed in ("#verdict", ".notice", "#coverage", ".whole", "figcaption >> nth=2", "footer"):
        expect(page.locator(printed)).to_be_in_viewport(ratio=0.99)


def test_the_verdict_and_top_regions_show_without_scripts(browser, report):
    page = browser.new_page(java_script_enabled=False)
    page.goto((report[0] / "report.html").as_uri())
    assert all(page.is_visible(shown) for shown in ("#verdict", "#broken", "#paper"))
    page.close()


def test_thirty_thousand_regions_are_listed_a_few_at_a_time(page, run, specimen, tmp_path):
    result = judged(specimen)
    first = pb.RegionResult.FromString(result.regions[0].SerializeToString())
    del result.regions[:], first.polygons[:]
    for index in range(30_000):
        y, x = np.multiply(divmod(index, 200), (13, 16))
        region = result.regions.add(polygons=from_shape(shapely.box(x, y, x + 16, y + 13)))
        region.MergeFrom(first)
        region.id = region.rank = index + 1
        region.score = 1 - index / 30_000
    features = dict.fromkeys(range(1, 30_001), np.full(len(FEATURES), np.nan))
    show(page, reported(run, specimen, result, tmp_path, features))
    expect(page.locator("#ranking button")).to_have_count(100)
    page.click("#more")
    expect(page.locator("#ranking button")).to_have_count(200)
    page.evaluate("location.hash = '#region-29999'")
    expect(page.locator("#why .facts").first).to_contain_text("Rank 29,999 of 30,000")
    fits(page)
    page.set_viewport_size({"width": 390, "height": 768})
    page.locator("#ranking button").nth(150).click()
    expect(page.locator("#why .facts").first).to_contain_text("Rank 151 of")
    expect(page.locator("#stage")).to_be_in_viewport()
    fits(page)
    assert sum("/answer-why-" in url for url in page.asked) == 2
    assert sheets(page) == 1


@pytest.mark.parametrize("regions", [0, 1])
def test_a_small_image_and_blank_glass_open(page, run, tmp_path, regions):
    rgb = synthetic.field(False, 0, width_px=461, height_px=300).rgb
    Image.fromarray(rgb if regions else np.full_like(rgb, 244)).save(tmp_path / "image.png")
    image = measured(run, tmp_path / "image.png", mpp=0.5)
    show(page, reported(run, image, judged(image), tmp_path))
    expect(page.locator("#ranking button")).to_have_count(regions)
    expect(page.locator("#next")).to_be_disabled()
    assert (pixels(page, tmp_path / "stage.png")[..., 1].std() > 20) == bool(regions)


def test_the_heat_map_ends_at_the_images_edge(page, run, tmp_path):
    rgb = synthetic.field(True, 0, width_px=300, height_px=384).rgb
    Image.fromarray(rgb).save(tmp_path / "image.png")
    image = heated(measured(run, tmp_path / "image.png", mpp=0.5), (100, 100))
    show(page, reported(run, image, judged(image), tmp_path))
    view, shown = settle(page), pixels(page, tmp_path / "on.png")
    page.uncheck("#show-heat")
    coloured = np.abs(shown - pixels(page, tmp_path / "off.png")).max(axis=2)[len(shown) // 2] > 20
    inside, outside = ((np.array([140, 165]) - view["x"]) / view["mpp"]).astype(int)
    assert coloured[inside] and not coloured[outside]


def test_the_address_and_the_view_follow_each_other_through_back(page, report):
    folder, result = report
    show(page, folder)
    home, (second, third) = settle(page), result.regions[1:3]
    page.click("#next")
    assert page.url.endswith(f"#region-{second.id}")
    page.evaluate(f"location.hash = '#region-{third.id}'")
    assert shows(settle(page), third)
    page.go_back()
    assert shows(settle(page), second)
    expect(page.locator("#why h3")).to_have_text(second.name)
    page.go_back()
    assert settle(page) == pytest.approx(home)


@pytest.fixture(scope="module")
def three_classes(run, specimen, tmp_path_factory):
    result = judged(specimen, [(pb.NEEDS_REVIEW, 1)], ["benign", "in situ", "invasive"])
    result.possible.extend(result.classes[1:])
    result.class_area_um2.update({"benign": 1.2e6, "in situ": 61440, "invasive": 8192})
    result.extent.MergeFrom(pb.Extent(label="invasive", length_um=143))
    result.extent.ends.MergeFrom(Ring(x=[896, 1152], y=[896, 1024]))
    result.coverage.left_out_um2.update({"blur": 115_000, "pen": 2_000})
    for cause, x, radius in (("pen", 1900, 50), ("blur", 2400, 384)):
        polygons = from_shape(shapely.Point(x, 1000).buffer(radius))
        result.coverage.gaps.add(cause=cause, width_um=radius, x=x, y=1000, polygons=polygons)
    for region in result.regions:
        region.explanation.contributions.extend(region.explanation.contributions[:] * 5)
    folder = tmp_path_factory.mktemp("three")
    return reported(run, heated(specimen, (500, 500)), result, folder), result


@WIDTHS
def test_squares_gaps_areas_and_the_classes_left_are_shown(page, three_classes, width, tmp_path):
    folder, result = three_classes
    page.set_viewport_size({"width": width, "height": 768})
    show(page, folder)
    fits(page)
    expect(page.locator("h1")).to_have_text("Needs review: in situ or invasive")
    expect(page.locator("#areas")).to_contain_text("Longest stretch like invasive: 143 µm")
    expect(page.locator("#why")).to_contain_text("75% is from named features and 25% from appear")
    assert page.locator("#why").bounding_box()["width"] > 340
    view, shown = settle(page), pixels(page, tmp_path / "heat.png")
    for x_um, yellow in ((470, True), (800, False)):
        x, y = (np.array([x_um - view["x"], 440 - view["y"]]) / view["mpp"]).astype(int)
        _, green, blue = np.median(shown[y - 3 : y + 3, x - 3 : x + 3], axis=(0, 1))
        assert (green > blue + 30) == yellow
    page.get_by_role("link", name="384 µm across, blur").click()
    expect(page.locator("#why h3")).to_have_text("Blur")
    assert shows(settle(page), result.coverage.gaps[1])
    assert sheets(page) == 1


@WIDTHS
def test_a_decided_slide_of_two_scenes_shows_both(page, run, width, tmp_path):
    scenes = [synthetic.field(worse, 1, width_px=512, height_px=512).rgb for worse in (False, True)]
    specimen = measured(run, write_ome(tmp_path / "two.ome.tif", *scenes, mpps=(0.5, 0.5)))
    result = judged(specimen)
    result.scenes.extend(specimen.survey.scenes)
    page.set_viewport_size({"width": width, "height": 768})
    show(page, reported(run, specimen, result, tmp_path))
    fits(page)
    expect(page.locator("h1")).to_have_text("Decided: malignant")
    expect(page.locator("#coverage")).to_contain_text("in 2 scenes")
    page.uncheck("#show-heat")
    view, shown = settle(page), pixels(page, tmp_path / "stage.png")
    for scene in result.scenes:
        corner_um = np.array([scene.x_px / 2 - view["x"], scene.y_px / 2 - view["y"]])
        x, y = ((corner_um + 128) / view["mpp"]).astype(int)
        assert shown[y - 15 : y + 15, x - 15 : x + 15, 1].mean() < 200


def test_next_starts_at_the_top_of_the_explanation(page, three_classes):
    show(page, three_classes[0])
    assert page.eval_on_selector("#why", "why => (why.scrollTop = 80, why.scrollTop)") > 0
    page.click("#next")
    expect(page.locator("#why .facts").first).to_contain_text("Rank 2 of")
    assert page.eval_on_selector("#why", "why => why.scrollTop") == 0


def test_marks_outlast_a_reload_and_are_saved_as_geojson(page, three_classes, tmp_path):
    folder, result = three_classes
    show(page, folder)
    for name in ("invasive", "benign", "in situ", ""):
        page.select_option("#mark", name)
        page.click("#next" if name != "in situ" else "#why")
    page.reload()
    with page.expect_download() as saving:
        page.get_by_role("button", name="Save 2 marks").click()
    assert saving.value.suggested_filename == "slide.marks.geojson"
    saving.value.save_as(tmp_path / "marks.geojson")
    marks, slide = read_marks(tmp_path / "marks.geojson")
    assert slide == result.slide_sha256
    drawn = {mark.label: to_shape(mark.polygons) for mark in marks.regions}
    for name, region in zip(("invasive", "benign"), result.regions, strict=False):
        assert (drawn[name] ^ to_shape(region.polygons)).area < 0.02 * drawn[name].area
    features = json.loads((tmp_path / "marks.geojson").read_text())["features"]
    assert [len(one["properties"]["classification"]["color"]) for one in features] == [3, 3]


@WIDTHS
def test_a_drawn_box_marks_part_of_a_region(page, report, width, tmp_path):
    page.set_viewport_size({"width": width, "height": 768})
    show(page, report[0])
    page.click("#draw")
    page.locator("#stage").scroll_into_view_if_needed()
    view, stage = settle(page), page.locator("#viewer").bounding_box()
    for um, act in ((900, 700), page.mouse.down), ((500, 400), page.mouse.up):
        x, y = (np.array(um) - (view["x"], view["y"])) / view["mpp"]
        page.mouse.move(stage["x"] + x, stage["y"] + y, steps=3)
        act()
    assert settle(page) == view
    expect(page.locator("#draw")).to_have_attribute("aria-pressed", "false")
    page.select_option("#mark", "benign")
    page.reload()
    with page.expect_download() as saving:
        page.get_by_role("button", name="Save 1 mark").click()
    (mark,) = read_marks(saving.value.path())[0].regions
    assert mark.label == "benign"
    assert to_shape(mark.polygons).bounds == pytest.approx((1000, 800, 1800, 1400), abs=15)


@WIDTHS
def test_a_framed_blind_page_asks_for_no_answer_and_posts_its_marks(page, three_classes, width):
    folder, result = three_classes
    outer = """<script>addEventListener("message", (event) => (window.told = event.data))</script>
        <iframe src="blind.html" style="width: 98%; height: 700px"></iframe>"""

    def serve(route):
        name = route.request.url.removeprefix("http://127.0.0.1:8099/")
        route.fulfill(
            **({"path": folder / name} if name else {"body": outer, "content_type": "text/html"})
        )

    page.route("http://127.0.0.1:8099/**", serve)
    page.set_viewport_size({"width": width, "height": 768})
    page.goto("http://127.0.0.1:8099/")
    page.wait_for_function("window.told?.type === 'secondread:ready'")
    viewer = page.frames[1]
    viewer.select_option("#mark", "in situ")
    marks = page.wait_for_function("window.told.marks").json_value()
    (properties,) = (feature["properties"] for feature in marks["features"])
    assert properties["measurements"]["id"] == min(region.id for region in result.regions)
    post = "told => frames[0].postMessage({ type: 'secondread:marks', ...told })"
    marks["features"][0]["properties"] = {"classification": {"name": "invasive"}}
    drawn = shapely.geometry.mapping(shapely.box(1600, 950, 1700, 1050))
    marks["features"].append({"geometry": json.loads(json.dumps(drawn)), "properties": {}})
    page.evaluate(post, {"marks": marks})
    expect(viewer.locator("#mark")).to_have_value("invasive")
    viewer.click("#viewer")
    expect(viewer.locator("#why h3")).to_have_text("Mark")
    viewer.select_option("#mark", "")
    page.wait_for_function("told.marks.features[0].properties.classification.name === 'invasive'")
    assert page.evaluate("told.marks.features") == marks["features"][:1]
    page.evaluate(post, {"marks": marks, "readOnly": True})
    expect(viewer.locator("#mark")).to_be_hidden()
    expect(viewer.locator("#save")).to_be_hidden()
    fits(viewer)
    assert not any("answer-" in url for url in page.asked)


@pytest.fixture(scope="module")
def array_folder(run, tmp_path_factory):
    """Two cores to a patient, and the core in row 2, column 3 is missing."""
    folder = tmp_path_factory.mktemp("array")
    plan = synthetic.write_array(
        folder / "a.tiff", rows=3, columns=6, mpp=1, core_um=200, cores_per_patient=2
    )
    array = measured(run, plan.path, array=ArraySpec(map=read_map(plan.map_path)))
    lost = next(p for p in array.places if (p.core.row, p.core.column) == (2, 3))
    array.batches = [batch for batch in array.batches if batch.regions[0].id != lost.region_id]
    lost.region_id, lost.core.status = 0, "missing"
    answers = [(pb.DECIDED, 0)] * 2 + [(pb.DECIDED, 1), (pb.NEEDS_REVIEW, 0), (pb.DECIDED, 0)]
    result = judged(array, answers)
    reported(run, array, result, folder / "<script> #1")
    write_index(folder, {"<script> #1": result})
    return folder, lost.entry.patient


@WIDTHS
def test_an_index_an_array_its_patients_and_a_missing_core_link_both_ways(
    page, array_folder, width
):
    folder, patient = array_folder
    page.set_viewport_size({"width": width, "height": 768})
    page.goto((folder / "index.html").as_uri())
    fits(page)
    page.get_by_role("link", name="<script> #1").click()
    expect(page.locator("#why .sentence")).to_be_visible()
    expect(page.locator("h1")).to_have_text("8 patients")
    expect(page.locator("#ranking button").last).to_contain_text(f"{patient} · Cannot assess")
    assert not page.locator("[href='#region-0']").count()
    fits(page)
    row = page.locator("#patients tr", has_text=patient)
    expect(row).to_contain_text("1 core: missing core")
    row.get_by_role("link", name="block 1, row 2, column 3: Cannot assess").click()
    expect(page.locator("#why h3")).to_have_text("block 1, row 2, column 3")
    expect(page.locator("#stage")).to_be_in_viewport()
    page.get_by_role("link", name=f"Patient {patient}").click()
    expect(row).to_be_in_viewport()
    assert sheets(page) == 1
    page.click("#back")
    assert page.url.endswith("/index.html")


def test_a_double_click_stays_on_its_core(page, array_folder):
    page.set_viewport_size({"width": 1366, "height": 600})
    show(page, array_folder[0] / "<script> #1")
    view, stage = settle(page), page.locator("#stage").bounding_box()
    assert stage["y"] + stage["height"] > 600
    x, y, width, height = page.evaluate("report.places.get('#region-2').box")
    centre = np.array([x + width / 2 - view["x"], y + height / 2 - view["y"]]) / view["mpp"]
    page.mouse.dblclick(stage["x"] + centre[0], stage["y"] + centre[1], delay=30)
    assert page.evaluate("[scrollY, location.hash]") == [0, "#region-2"]
