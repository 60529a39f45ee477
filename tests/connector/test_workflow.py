"""From an order to a sign-out, with every part a real process or another's program."""

import hashlib
import shutil
import ssl
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from minio.commonconfig import ENABLED
from minio.versioningconfig import VersioningConfig
from playwright.sync_api import expect, sync_playwright

from deploy.credentials import Authority
from deploy.processes import Ports
from deploy.prometheus import MONITORING
from deploy.stack import BUCKET, FRONT_DOORS, Stack
from secondread import synthetic
from secondread.serving.service import SERVICES
from secondread.v1 import cases_pb2 as pb
from secondread.v1 import gateway_pb2
from tests.connector.laboratory import Lis, connect, dicom, eventually, glass, orthanc, send
from tests.connector.messages import BORN, observed, order, signed_out, specimen
from tests.core.slide_files import write_tiff
from tests.core.test_store import leave_unfinished, unfinished
from tests.deployment.chart_monitoring import dashboard_queries, without_data
from tests.deployment.gateway_lab import Caller, metric, scrape
from tests.desk.openid import provider, sign_in
from tests.desk.test_browser import shows_tissue

pytestmark = pytest.mark.servers
pytest_plugins = ["tests.deployment.gateway_lab"]
SCANS, ROUNDS_S = "scans", 2


@pytest.fixture(scope="module")
def site(tmp_path_factory, lab_model):
    folder = tmp_path_factory.mktemp("site")
    settings = {"SECONDREAD_THREADS": "1", "SECONDREAD_ALLOWED_BUCKETS": SCANS}
    stack = Stack(folder / "stack", settings, prometheus=True, laboratory=True, services=SERVICES)
    with ExitStack() as held:
        port = held.enter_context(closing(Ports())).take()
        archive, archive_store = held.enter_context(orthanc(folder / "orthanc", port))
        openid = held.enter_context(provider(folder / "openid", stack.client_env["SECONDREAD_WEB"]))
        own = archive | {
            **{"SETTLE_S": 0.5, "POLL_S": 0.3, "LEASE_S": 10, "UNIQUE_SLIDE_IDS": True},
            **{"BUCKETS": f"s3://{SCANS}/breast", "S3_ENDPOINT": stack.s3_endpoint},
            **{"S3_ACCESS_KEY": stack.s3_access_key, "S3_SECRET_KEY": stack.s3_secret_key},
            **{"LIS_NAMES": "localhost"},
        }
        stack["connector"].environment |= {f"SECONDREAD_CONNECTOR_{k}": str(own[k]) for k in own}
        stack["desk"].environment |= openid.env
        held.enter_context(stack)
        stack.store(SCANS).prepare()
        stack.store()._client.set_bucket_versioning(BUCKET, VersioningConfig(ENABLED))
        stack.start(*FRONT_DOORS)
        caller = held.enter_context(closing(Caller(stack, "gateway", "")))
        default = gateway_pb2.SetDefaultModelRequest(sha256=caller.import_model(lab_model).sha256)
        caller.stub.SetDefaultModel(default)
        lis = held.enter_context(Lis(stack.lis_port, stack.lis_dir))
        yield SimpleNamespace(
            stack=stack, stub=caller.stub, lis=lis, archive=archive_store, folder=folder
        )


def accepted(site, message):
    ack = send(site.stack, message)
    assert ack["MSA.F1"] == "AA", str(ack)


def case(site, accession):
    return site.stub.GetCase(pb.GetCaseRequest(accession=accession))


def waiting(site, part):
    listed = site.stub.ListUnmatchedSlides(pb.ListUnmatchedSlidesRequest(page_size=100)).slides
    return [slide for slide in listed if part in slide.name or part in slide.candidates]


def results(site, accession, count=1):
    eventually(lambda: len(site.lis.about(accession)) >= count)
    return site.lis.about(accession)


def scan(site, name, pixels=None):
    path = site.stack.scans / name
    path.parent.mkdir(exist_ok=True)
    return write_tiff(path, glass() if pixels is None else pixels)


def tissue(malignant, seed):
    return synthetic.field(malignant, seed, width_px=256, height_px=256).rgb


def configure(site, **settings):
    request = pb.UpdateCaseSettingsRequest(settings=pb.CaseSettings(**settings))
    request.update_mask.paths.extend(settings)
    site.stub.UpdateCaseSettings(request)


def test_three_slides_give_one_result_whose_link_shows_tissue_and_then_discordance(site, tmp_path):
    def comes(count):
        eventually(lambda: case(site, "S1").finished_slides == count)
        time.sleep(ROUNDS_S)
        return site.lis.about("S1")

    accepted(site, order("S1", "A1", "A2", "A3", specimen("A4", "HER2^Immunostain")))
    originals = [scan(site, "S1_A1.tiff", tissue(False, 1)), scan(site, "S1_A4.tiff")]
    before = [(path.stat(), path.read_bytes()) for path in originals]
    assert comes(1) == []
    in_bucket = write_tiff(tmp_path / "slide", tissue(False, 2)).read_bytes()
    site.stack.store(SCANS).put("breast/today/S1_A2.tif", in_bucket)
    assert comes(2) == []
    for instance in dicom(tmp_path, tissue(True, 3), "S1", "A3"):
        site.archive(instance)
    results(site, "S1")
    (result,) = comes(3)
    found = observed(result)
    assert (result["OBR.F25"], found["COMPLETE"], found["SLIDES"]) == ("P", "Y", "3 of 3")
    assert found.get("CLASS", found.get("LEANING")) == "malignant"
    assert not waiting(site, "S1") and len(case(site, "S1").slides) == 3
    for path, (status, data) in zip(originals, before, strict=True):
        assert (path.stat().st_ctime_ns, path.read_bytes()) == (status.st_ctime_ns, data)

    def discordant():
        return metric(site.stack["gateway"], "secondread_discordant_cases", direction="model_worse")

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(ignore_https_errors=True)
        page.goto(found["LINK"])
        sign_in(page, "pat")
        expect(page.locator("#accession")).to_have_text("S1")
        page.frame_locator("#viewer").locator("#show-heat").uncheck()
        assert shows_tissue(page)
        assert not page.locator(".discordant").count() and not discordant()
        accepted(site, signed_out("S1", "benign"))
        page.reload()
        expect(page.locator(".discordant").first).to_be_visible()
        browser.close()
    eventually(lambda: discordant() == 1)


def test_slides_that_come_first_wait_in_the_list_until_their_order(site):
    scan(site, "S2_A1.tiff")
    dicom(site.stack.scans / "flat", glass(), "S2", "A2")
    dicom(site.stack.scans / "flat", glass(), "", "barcode-2")
    eventually(lambda: len(waiting(site, "S2")) == 2 and len(waiting(site, "flat/")) == 2)
    assert {slide.reason for slide in waiting(site, "S2")} == {"No order has come for it."}
    eventually(lambda: metric(site.stack["connector"], "secondread_unmatched_slides") == 3)
    accepted(site, order("S2", "A1", "A2", "barcode-2"))
    assert observed(*results(site, "S2"))["SLIDES"] == "3 of 3"
    eventually(lambda: not waiting(site, "S2") + waiting(site, "flat/"))


def test_a_slide_whose_folder_goes_and_comes_back_is_listed_again(site):
    share = scan(site, "share/S0_A1.tiff").parent
    eventually(lambda: waiting(site, "S0"))
    hidden = share.rename(share.with_name(".share"))
    eventually(lambda: not waiting(site, "S0"))
    hidden.rename(share)
    eventually(lambda: waiting(site, "S0"))
    shutil.rmtree(share)


def test_a_doubtful_slide_is_never_guessed_and_a_person_can_assign_it(site):
    accepted(site, order("S3", "A1", "twice", specimen("1", part="A"), specimen("1", part="B")))
    accepted(site, order("S4", "A1", "twice", "gone", patient="P4"))
    accepted(site, order("S4", "gone", control="CA", time="20270104130000", patient="P4"))
    for name in ("S3_1.tiff", "S3_A9.tiff", "s3_A1.tiff", "S4_gone.tiff", "nameless.tiff"):
        scan(site, f"doubtful/{name}")
    dicom(site.stack.scans / "doubtful", glass(), "S4", "A1", patient="P1")
    dicom(site.stack.scans / "doubtful", glass(), "", "twice")
    causes = ["case's slides", "no slide with", "No order", "cancelled", "NAME_PATTERN"]
    causes += ["patient", "Several cases"]
    eventually(lambda: len(waiting(site, "doubtful/")) == len(causes))
    reasons = [slide.reason for slide in waiting(site, "doubtful/")]
    assert [sum(cause in reason for reason in reasons) for cause in causes] == [1] * len(causes)
    assert not case(site, "S3").slides and not case(site, "S4").slides

    for slide in waiting(site, "doubtful/"):
        chosen = pb.Assignment(accession="S3", specimen_id="B", slide_id="1")
        assignment = chosen if "S3_1" in slide.name else pb.Assignment(dismissed=True)
        request = pb.AssignUnmatchedSlideRequest(key=slide.key, assignment=assignment)
        site.stub.AssignUnmatchedSlide(request)
    eventually(lambda: not waiting(site, "doubtful/"))
    assert [(slide.specimen_id, slide.slide_id) for slide in case(site, "S3").slides] == [
        ("B", "1")
    ]


def test_a_slide_is_taken_once_it_is_whole_and_a_rescan_gives_a_correction(site, tmp_path):
    accepted(site, order("S5", "A1"))
    whole, path = (
        write_tiff(tmp_path / "slide", glass()).read_bytes(),
        site.stack.scans / "S5_A1.tif",
    )
    path.with_suffix(".tif.part").write_bytes(whole)
    with path.open("wb", buffering=0) as file:
        for start in range(0, 100, 5):
            file.write(whole[start : start + 5])
            time.sleep(0.05)
        eventually(lambda: waiting(site, "S5"))  # The copy has stalled.
        assert not case(site, "S5").slides
        file.write(whole[100:])
    results(site, "S5")
    assert [slide.sha256 for slide in case(site, "S5").slides] == [
        hashlib.sha256(whole).hexdigest()
    ]
    path.touch()
    time.sleep(ROUNDS_S)
    scan(site, "S5_A1.tif", tissue(True, 5))
    first, second = results(site, "S5", 2)
    assert [first["OBR.F25"], second["OBR.F25"]] == ["P", "C"]
    assert first["MSH.F10"] != second["MSH.F10"] and observed(second)["SLIDES"] == "1 of 1"
    assert not waiting(site, "S5") and len(case(site, "S5").slides) == 2


def test_a_result_is_resent_as_it_was_until_accepted_and_holds_back_no_other_case(site):
    def unsent():
        return metric(site.stack["connector"], "secondread_unsent_results")

    def refuse(result):
        ack = result.create_ack("AE" if result["OBR.F3"] == "S6" else "AA")
        if len(site.lis.about("S6")) == 1 and result["OBR.F3"] == "S6":
            ack["MSA.F1"], ack["MSA.F2"] = "AA", "another message"
        return ack

    usual, site.lis.reply = site.lis.reply, refuse
    for accession in ("S6", "S7"):
        accepted(site, order(accession, "A1"))
        scan(site, f"{accession}_A1.tiff")
        results(site, accession)
    scan(site, "S6_A1.tiff", tissue(True, 6))
    eventually(lambda: len(site.lis.about("S6")) > 1 and len(case(site, "S6").results) == 2)
    eventually(lambda: unsent() == 2)
    assert len(set(map(str, site.lis.about("S6")))) == 1
    site.lis.reply = usual
    eventually(lambda: unsent() == 0)
    assert site.lis.about("S6")[-1]["OBR.F25"] == "C" and len(site.lis.about("S7")) == 1


def test_a_blind_case_sends_only_its_link_and_a_missing_slide_an_incomplete_result(site):
    configure(site, blind=True)
    accepted(site, order("S8", "A1"))
    configure(site, blind=False, wait_s=3)
    accepted(site, order("S9", "A1", "A2"))
    for accession in ("S8", "S9"):
        scan(site, f"{accession}_A1.tiff")
    found = observed(results(site, "S9")[0])
    configure(site, wait_s=86_400)
    assert found["COMPLETE"] == "N" and "CLASS" not in found
    assert list(observed(results(site, "S8")[0])) == ["LINK"]


def test_a_message_for_another_patient_or_no_case_is_refused(site):
    accepted(site, order("S10", "A1"))
    refused = {
        order("S10", "A2", patient="P2"): "205",
        signed_out("S10", "benign", patient="P2"): "205",
        signed_out("S-none", "benign"): "204",
        order("S10", "A3") + "NTE|" + "x" * (9 << 20): "104",
    }
    for message, code in refused.items():
        ack = send(site.stack, message)
        assert (ack["MSA.F1"], ack["ERR.F3"]) == ("AE", code)
    found = case(site, "S10")
    assert (found.expected_slides, list(found.sign_outs)) == (1, [])


def test_a_caller_needs_the_lis_s_certificate(site, tmp_path):
    stack = site.stack
    another_name = stack.authority.issue(tmp_path / "name", ["printer"])
    for certificate in (None, Authority().issue(tmp_path / "authority"), another_name):
        reply = b""
        port = stack["connector"].port
        try:
            with connect("127.0.0.1", port, certificate, authority=stack.ca_file) as client:
                reply = client.send_message(order("S11", "A1"))
        except (ssl.SSLError, ConnectionError):
            pass
        assert not reply
    name = "secondread_hl7_messages_total"
    eventually(lambda: metric(stack["connector"], name, outcome="unauthenticated") == 3)


def test_a_deleted_case_leaves_no_version_and_its_files_are_not_taken_again(site):
    stack, store, accession = site.stack, site.stack.store(), "Erased12"
    accepted(site, order(accession, "A1", patient="Erased-patient"))
    for slide in ("A1", "A9"):
        scan(site, f"{accession}_{slide}.tiff")
    results(site, accession)
    eventually(lambda: waiting(site, accession))
    (slide,) = case(site, accession).slides
    keys = f"slides/{slide.sha256}/source/upload", f"jobs/{slide.job}/artefacts/9/large"
    for key in keys:
        leave_unfinished(store, key)
    site.stub.DeleteCase(gateway_pb2.DeleteCaseRequest(accession=accession))
    stack.kill("connector", 15)
    stack.start("connector")
    eventually(lambda: metric(stack["connector"], "secondread_unmatched_slides") == 0)
    time.sleep(ROUNDS_S)

    def holds(version, words):
        found = store._client.get_object(BUCKET, version.object_name, version_id=version.version_id)
        with found:
            data = found.data
        return any(word.encode() in data for word in words)

    listed = store._client.list_objects(BUCKET, recursive=True, include_version=True)
    versions = [one for one in listed if not one.is_delete_marker]
    assert [one.object_name for one in versions if holds(one, ["Erased", "Zyzzyva", BORN])] == []
    assert sum(slide.sha256 in one.object_name for one in versions) == 1  # Its empty record.
    assert not any(unfinished(store, key) for key in keys) and not waiting(site, accession)


def test_the_dashboard_has_data_and_no_log_or_metric_names_a_case(site):
    queries = dashboard_queries((MONITORING / "dashboards/secondread-laboratory.json").read_text())
    assert without_data(site.stack.prometheus, [*queries, "secondread_drift_slides"]) == []
    for process in map(site.stack.__getitem__, (*FRONT_DOORS, "gateway")):
        text = process.log.read_text() + scrape(process)
        assert not [
            word for word in ("Erased", "Zyzzyva", "S1_", '"S1"', '"fault"') if word in text
        ]
