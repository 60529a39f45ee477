"""A browser, and what every page is held to in it."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

WIDTHS = pytest.mark.parametrize("width", [1366, 390], ids=["desktop", "phone"])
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
    assert all(url.startswith(("file://", "http://127.0.0.1:8099/")) for url in page.asked)


def fits(page):
    """Nothing needs sideways scrolling of the page, and no drawn text is too small to read."""
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    heights = page.eval_on_selector_all(
        "#why svg text", "texts => texts.map((text) => text.getBoundingClientRect().height)"
    )
    assert min(heights, default=9) >= 9
