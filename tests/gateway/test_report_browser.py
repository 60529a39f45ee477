import re
import shutil

import numpy as np
import pytest
import shapely
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from secondread import synthetic
from secondread.client.index import write_index
from secondread.client.maps import read_map
from secondread.features import FEATURES
from secondread.messages import from_shape, to_shape
from secondread.outlines import Nuclei
from secondread.v1 import result_pb2 as pb
from secondread.v1.common_pb2 import ArraySpec
from tests.gateway.report_cases import MARKUP, judged, measured, reported, running

pytestmark = pytest.mark.servers
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """Offline. A test fails if its page logs an error, or asks for anything but its own files."""
    size = {"width": 1366, "height": 768}
    page = browser.new_page(offline=True, reduced_motion="reduce", viewport=size)
    faults, page.asked = [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("request", lambda request: page.asked.append(request.url))
    yield page
    page.close()
    assert not faults
    assert all(url.startswith("file://") for url in page.asked)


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
    expect(page.locator("#why .facts")).to_contain_text("Rank 3 of")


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
    page.evaluate("report.follow('#region-29999')")
    expect(page.locator("#why .facts")).to_contain_text("Rank 29,999 of 30,000")
    assert sum("/why-" in url for url in page.asked) == 2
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


def test_the_index_leads_to_an_array_and_its_table_to_a_core(page, run, tmp_path):
    plan = synthetic.write_array(tmp_path / "a.tiff", rows=3, columns=5, mpp=1, core_um=200)
    array = measured(run, plan.path, array=ArraySpec(map=read_map(plan.map_path)))
    result = judged(array, [(pb.DECIDED, 0), (pb.DECIDED, 1)])
    reported(run, array, result, tmp_path / "<script> #1")
    write_index(tmp_path, {"<script> #1": result})
    page.goto((tmp_path / "index.html").as_uri())
    page.get_by_role("link", name="<script> #1").click()
    expect(page.locator("#why .sentence")).to_be_visible()
    page.get_by_role("link", name="block 1, row 2, column 3", exact=True).click()
    expect(page.locator("#why h3")).to_have_text("block 1, row 2, column 3")
    expect(page.locator("#stage")).to_be_in_viewport()
    assert sheets(page) == 1
