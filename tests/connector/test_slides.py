"""Which files are slides, which order each belongs to, and which replica takes them."""

import math
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from secondread.errors import Code, SecondreadError
from secondread.v1 import cases_pb2 as pb
from secondread_connector import lease
from secondread_connector.gateway import Gateway
from secondread_connector.slides.dicomweb import Archive
from secondread_connector.slides.files import Folder
from secondread_connector.slides.matching import match
from secondread_connector.slides.scans import Claim, Scan
from secondread_connector.slides.watcher import Watcher
from tests.connector.laboratory import dicom, glass
from tests.connector.messages import settings
from tests.gateway.front_desk import Desk, MemoryStore, words


def scans_in(folder, **given):
    return {scan.name: scan for scan in Folder(str(folder), settings(**given)).scans()}


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        with (folder / name).open("a") as file:
            file.write("more")


def test_a_folder_s_slides_are_told_from_what_lies_beside_them(tmp_path):
    slides = {"S1_A1.SVS": "A1", "S1_A_2.ome.tiff": "A_2", "S1_A3.mrxs": "A3", "b/S1_A1.jpg": "A1"}
    touch(tmp_path, *slides, "S1_A1.jpg", "S1_A1.xml", "S1_A3/Data0.dat", "S1_A3/S1_A9.jpg")
    touch(tmp_path, "._S1_A1.svs", "S1_A4.svs.part", ".incoming/S1_A5.svs", "Thumbs.db")
    before = scans_in(tmp_path)
    assert {name: scan.claim().slide_ids[0] for name, scan in before.items()} == slides
    touch(tmp_path, "S1_A3/Data0.dat")
    after = scans_in(tmp_path)
    assert [name for name in slides if before[name].version != after[name].version] == [
        "S1_A3.mrxs"
    ]


def test_a_picture_with_no_resolution_is_not_sent_unless_one_is_set(tmp_path):
    Image.fromarray(glass()).save(tmp_path / "S1_A1.jpg")
    gateway = SimpleNamespace(connection=SimpleNamespace(register=lambda path: path.name))
    with pytest.raises(SecondreadError, match="resolution"):
        scans_in(tmp_path)["S1_A1.jpg"].register(gateway)
    assert scans_in(tmp_path, mpp=0.5)["S1_A1.jpg"].register(gateway) == "S1_A1.jpg"


def test_a_series_that_is_damaged_or_contradicts_itself_claims_nothing(tmp_path):
    scan, label = dicom(tmp_path, glass(), "S1", "A1")
    assert [one.claim() for one in scans_in(tmp_path).values()] == [Claim("S1", ("A1",), "", "P1")]
    label.write_bytes(label.read_bytes().replace(b"SH\x02\x00S1", b"SH\x02\x00S2"))
    (tmp_path / "cut.dcm").write_bytes(scan.read_bytes()[:140])
    found = scans_in(tmp_path)
    with pytest.raises(SecondreadError, match="damaged"):
        found.pop("cut.dcm").claim()
    with pytest.raises(SecondreadError, match="disagree"):
        found.popitem()[1].claim()


def test_a_missing_folder_is_a_fault_and_not_an_empty_one(tmp_path):
    with pytest.raises(SecondreadError) as raised:
        scans_in(tmp_path / "unmounted")
    assert raised.value.code == Code.UNAVAILABLE


def test_unsafe_settings_are_refused():
    with pytest.raises(SecondreadError, match="https://"):
        Archive(settings(dicomweb_url="http://archive.invalid"))
    with pytest.raises(ValueError, match="UNIQUE_SLIDE_IDS"):
        settings(name_pattern="(?P<slide>.+)")


specimens, ids = st.sampled_from(["", "A", "B"]), st.sampled_from(["1", "01", "a", "A"])
ordered = st.builds(pb.OrderedSlide, specimen_id=specimens, slide_id=ids, cancelled=st.booleans())


@given(st.lists(ordered, max_size=5), specimens, ids)
def test_a_slide_is_matched_only_if_exactly_one_ordered_slide_fits(slides, specimen, slide_id):
    fitting = {
        slide.specimen_id
        for slide in slides
        if slide.slide_id == slide_id and not slide.cancelled
        if "" in (specimen, slide.specimen_id) or specimen == slide.specimen_id
    }
    cases = [pb.Case(orders=[pb.Order(slides=slides[:2]), pb.Order(slides=slides[2:])])]
    claim = Claim("S1", [slide_id], specimen)
    if len(fitting) == 1:
        found = match(claim, cases)
        assert (found.specimen_id, found.slide_id) == (fitting.pop() or specimen, slide_id)
    else:
        with pytest.raises(SecondreadError):
            match(claim, cases)


def test_an_order_with_only_a_count_takes_any_slide_of_its_accession():
    cases = [pb.Case(orders=[pb.Order(slide_count=2)])]
    assert match(Claim("S1", ["X", "S1_X"]), cases).slide_id == "X"
    with pytest.raises(SecondreadError):
        match(Claim("", ["X"]), cases)


def test_a_slide_is_not_guessed_among_counted_slides_of_several_kinds():
    def matched(*skipped):
        order = pb.Order(slides=[{"skipped": one} for one in skipped])
        return match(Claim("S1", ["X"]), [pb.Case(orders=[order])])

    assert not matched(False, False).skipped and matched(True).skipped
    with pytest.raises(SecondreadError, match="several kinds"):
        matched(False, True)


@pytest.fixture
def watched():
    """One scan in a source, and a case that waits for slide A/1 in a gateway with no workers."""
    desk = Desk(MemoryStore())
    desk.OpenCase(accession="S1", order={"slides": [{"specimen_id": "A", "slide_id": "1"}]})
    gateway = Gateway.__new__(Gateway)
    gateway.name, methods = "lis", desk.service.handlers
    gateway.stub = SimpleNamespace(**{name: name for name in methods})
    gateway.call = desk.send
    site = SimpleNamespace(desk=desk, name="source", version="1", claim=Claim("S1", ["1"]))
    sha256 = desk.slide()
    site.scans = lambda: [Scan("x", "x", site.version, 0, lambda: site.claim, lambda _: sha256)]
    watcher = Watcher(site, "folder-1", gateway, settings(settle_s=0.001, poll_s=0.001))

    def jobs():
        for _ in range(4):
            time.sleep(0.02)
            watcher._next_listing = watcher._unmatched._next_read = 0
            watcher.step(lambda: True)
        return desk.ListJobs().jobs

    site.jobs, site.watcher = jobs, watcher
    return site


def test_a_slide_copied_in_again_is_read_again_only_if_its_job_failed(watched):
    (first,) = watched.jobs()
    watched.desk.CancelJob(id=first.id)
    watched.version = "2"
    second, _ = watched.jobs()
    assert words(watched.desk.finish(second, "benign").result) == "benign"
    watched.version = "3"
    assert len(watched.jobs()) == 2


@pytest.mark.parametrize("by", ["a person", "the archive"])
def test_an_unmatched_slide_whose_ids_are_put_right_fills_its_ordered_place(watched, by):
    right, watched.claim = watched.claim, Claim("S2", ["1"])
    assert not watched.jobs()
    (listed,) = watched.desk.ListUnmatchedSlides().slides
    if by == "a person":
        assignment = {"accession": "S1", "slide_id": "1"}
        watched.desk.AssignUnmatchedSlide(key=listed.key, assignment=assignment)
    else:
        watched.claim = right
    assert watched.jobs() and not watched.desk.GetCase(accession="S1").missing


def test_a_slide_whose_case_is_deleted_after_the_list_was_read_is_not_listed_again(watched):
    watched.claim = Claim("S1", ["9"])
    assert not watched.jobs() and watched.desk.ListUnmatchedSlides().slides
    watched.desk.DeleteCase(accession="S1")
    watched.watcher._unmatched._next_read = math.inf
    for pending in watched.watcher._pending.values():
        pending.retry.hasten()
    watched.watcher.step(lambda: True)
    assert not watched.jobs() and not watched.desk.ListUnmatchedSlides().slides


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from([0, 1, 4, 9, 11, None]))))
def test_at_most_one_replica_holds_the_lease_and_a_survivor_takes_it(script):
    stored, clock = pb.State(), SimpleNamespace(now=100)

    def swap(space, key, value, version):
        if version == stored.version:
            stored.value, stored.version = value, stored.version + "+"
            return stored
        return None

    gateway = SimpleNamespace(get=lambda *_: pb.State.FromString(stored.SerializeToString()))
    gateway.swap = swap
    replicas = [lease.Lease(gateway, 10) for _ in range(3)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lease, "time", SimpleNamespace(monotonic=lambda: clock.now))
        for number, pause in [*script, (0, 0), (0, 11)]:
            clock.now += pause or 0
            replicas[number].release() if pause is None else replicas[number].renew()
            assert sum(replica.held() for replica in replicas) <= 1
        assert replicas[0].held()


def test_a_real_dicom_slide_is_sent_whole_but_for_its_patient_s_name(shared, tmp_path):
    original = Path(shutil.copy(shared / "data/slides/dicom-highdicom/sm_image.dcm", tmp_path))
    before = pydicom.dcmread(original)
    connection = SimpleNamespace(register=lambda path: pydicom.dcmread(*path.iterdir()))
    (scan,) = scans_in(tmp_path).values()
    sent = scan.register(SimpleNamespace(connection=connection))
    assert scan.claim().slide_ids == (before.ContainerIdentifier,)
    assert {one.keyword for one in before if sent[one.tag] != one} == {
        "PatientName",
        "PatientBirthDate",
    }
    assert not sent.PatientName and pydicom.dcmread(original) == before
