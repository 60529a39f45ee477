"""The desk as real processes, with a real OpenID provider and a browser."""

import io
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace

import httpx2
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from deploy.credentials import Authority
from deploy.processes import Ports, Process, answers
from secondread.v1 import cases_pb2 as pb
from tests.desk.laboratory import MARKUP
from tests.desk.openid import provider, sign_in
from tests.gateway import report_browsing

pytestmark = pytest.mark.servers
browser = report_browsing.browser
DESK = [sys.executable, "-m", "secondread", "desk"]


@pytest.fixture
def page(browser):
    """A test fails if a script does, or if a page breaks its own security policy."""
    size = {"width": 1440, "height": 900}
    page = browser.new_page(ignore_https_errors=True, reduced_motion="reduce", viewport=size)
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    yield page
    page.close()
    assert not faults


@pytest.fixture(scope="module")
def site(lab, tmp_path_factory):
    folder, ports, authority = tmp_path_factory.mktemp("site"), Ports(None), Authority()
    port, metrics_port = ports.take(), ports.take()
    web = f"https://localhost:{port}"
    with provider(folder, web) as openid, ExitStack() as stack:
        stack.callback(ports.close)
        settings = {"PORT": port, "METRICS_PORT": metrics_port}
        settings["TLS_DIR"] = authority.issue(folder / "tls")
        variables = {f"SECONDREAD_DESK_{name}": str(value) for name, value in settings.items()}
        variables |= openid.env | {"SECONDREAD_STORE": str(lab.store.root)}
        ready = partial(answers, metrics_port, "/healthz")
        process = Process("desk", folder, DESK, variables, ready, port, metrics_port)
        process.start()
        stack.callback(process.kill)
        process.wait_until_ready()
        yield SimpleNamespace(web=web, process=process, tls=folder / "tls", issuer=openid.issuer)


def shows_tissue(page):
    """Whether a tenth of the viewer comes to be the pink of eosin."""
    stage = page.frame_locator("#viewer").locator("#stage")
    for _ in range(30):
        rgb = np.asarray(Image.open(io.BytesIO(stage.screenshot())).convert("RGB"), int)
        if (rgb[..., 0] - rgb[..., 1] > 25).mean() > 0.1:
            return True
        time.sleep(0.5)
    return False


def test_a_pathologist_follows_a_link_marks_a_blind_case_and_sees_the_answer(lab, site, page):
    case = lab.case(f"Browser {MARKUP}", slides=["1", "2"], blind=True)
    page.goto(f"{site.web}/cases/{case.id}")
    assert page.url.startswith(site.issuer)
    site.process.kill()  # The sign-in is finished by another process than began it.
    site.process.start()
    site.process.wait_until_ready()
    sign_in(page, "pat")
    expect(page.locator("#accession")).to_have_text(case.accession)
    viewer = page.frame_locator("#viewer")
    assert shows_tissue(page)
    expect(viewer.locator("#verdict")).to_have_count(0)

    viewer.locator("#mark").select_option("malignant")
    expect(page.locator("#unsaved")).to_be_visible()
    page.click("[data-slide='2']")
    assert shows_tissue(page)
    expect(viewer.locator("#ranking")).not_to_contain_text("malignant")
    page.fill("textarea", MARKUP)
    page.click("button[value=malignant]")
    expect(viewer.locator("#verdict")).to_contain_text("Needs review")
    expect(page.locator("blockquote")).to_have_text(MARKUP)
    assert page.evaluate("window.ran") is None
    page.click("#history .marks")
    expect(page.locator(".microscope .note")).to_contain_text("Test Pathologist")
    page.click("text=Back to your own")
    expect(viewer.locator("#ranking")).to_contain_text("malignant")

    lab.stub.SignOutCase(pb.SignOutCaseRequest(id=case.id, codes=["benign"]))
    (review,) = lab.get(case.accession).reviews
    assert (review.author, review.blind) == ("Test Pathologist (pat)", True)
    (mark,) = review.marks
    assert (mark.slide, mark.label) == (1, "malignant")
    assert 0 <= min(mark.polygons[0].shell.x) < max(mark.polygons[0].shell.x) <= 1100

    assert page.goto(f"{site.web}/director").status == 403
    page.click("text=Log out")
    page.click("text=Sign in")
    sign_in(page, "dir")  # The provider asks again, though it knows the browser.
    scraped = httpx2.get(f"http://127.0.0.1:{site.process.metrics_port}/metrics").text
    assert 'route="GET /cases/{case}"' in scraped and "secondread_desk_gateway_up 1" in scraped
    assert case.id not in scraped
    for private in ("Browser", "Pathologist", "state="):
        assert private not in scraped + site.process.output()


@pytest.mark.parametrize(("login", "said"), [("nobody", "in no group"), ("unknown", "refused")])
def test_someone_without_a_role_or_an_account_gets_no_session(site, page, login, said):
    page.goto(site.web)
    sign_in(page, login)
    expect(page.locator("#refusal")).to_contain_text(said)
    assert not [one for one in page.context.cookies(site.web) if one["name"].endswith("session")]
    assert page.goto(f"{site.web}/auth/callback?code=x&state=x").status == 401


def test_a_sign_in_leads_only_to_the_desk_and_its_pages_fit_a_phone(lab, site, page):
    case = lab.case("S27-" + "0123456789" * 6)
    lab.stub.PutUnmatchedSlide(
        pb.PutUnmatchedSlideRequest(slide=pb.UnmatchedSlide(key="phone", name="long" * 30))
    )
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{site.web}/auth/sign-in?then={site.issuer.removeprefix('http:')}")
    sign_in(page, "dir")
    assert page.url == f"{site.web}/"
    for path in ("/", f"/cases/{case.id}", "/unmatched", "/director"):
        assert page.goto(site.web + path).status == 200
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path


def test_a_new_certificate_is_served_without_a_restart(site):
    authority = Authority()
    authority.issue(site.tls)
    trust, deadline = ssl.create_default_context(cadata=authority.pem), time.monotonic() + 60
    while True:
        try:
            answer = httpx2.get(f"{site.web}/static/desk.css", verify=trust)
            break
        except httpx2.ConnectError:
            assert time.monotonic() < deadline
            time.sleep(0.5)
    assert "max-age" in answer.headers["strict-transport-security"]


@contextmanager
def local_desk(store):
    command = [*DESK, "--port=0", f"--store={store}", "--name=Test Owner"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()
    assert process.returncode == 0


def test_a_case_analysed_on_this_machine_opens_from_the_printed_link(lab, page, tmp_path):
    slide = lab.store.root.with_name("slide.tiff")
    arguments = [slide, "--accession=Local", f"--store={lab.store.root}", f"--out={tmp_path}"]
    with local_desk(lab.store.root) as link:
        subprocess.run([*DESK[:-1], "analyze", *arguments], check=True, capture_output=True)
        page.goto(link)
        expect(page.locator("#person")).to_have_text("Test Owner")
        page.fill("[name=search]", "local")
        page.keyboard.press("Enter")
        expect(page.locator("#total")).to_contain_text("1 case,")
        page.click(".cases a")
        page.frame_locator("#viewer").locator("#show-heat").uncheck()
        assert shows_tissue(page)
