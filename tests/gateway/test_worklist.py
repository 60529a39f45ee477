"""The worklist, and a viewer's files: their order, and the requests that they take."""

import io
import zipfile
from collections import Counter

import pytest

from secondread.errors import Code
from secondread.v1 import cases_pb2 as pb
from secondread.v1 import result_pb2
from tests.gateway.front_desk import Desk, MemoryStore, code_of
from tests.gateway.many_cases import fill


def bundle(*names):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, name)
    return data.getvalue()


PLAIN = ("report.html", "blind.html", "result.json", "report/overview.jpg")
BUNDLES = {
    "viewer": ["stage.js"],
    "answer": ["answer-slide.js"],
    "0-0": ["0-0-1.jpg", "900-0-1.jpg", "0-900.js"],
    "900-900": ["900-900-4.jpg", "0-1800-1.jpg"],
}
FILES = {f"0/{name}": name.removeprefix("report/").encode() for name in PLAIN}
FILES |= {f"0/report/{name}.bundle.zip": bundle(*inside) for name, inside in BUNDLES.items()}
NAMES = [*PLAIN, *(f"report/{name}" for inside in BUNDLES.values() for name in inside)]


def fetched(chunks):
    return b"".join(chunk.data for chunk in chunks)


def accessions(desk, **request):
    return [case.accession for case in desk.ListCases(**request).cases]


@pytest.fixture
def desk():
    return Desk(MemoryStore())


def test_the_most_urgent_case_is_first_and_filters_narrow_the_list(desk):
    order = ["miss", "milder", "malignant", "malignant?", "stat", "?", "benign?", "benign"]
    order += ["waiting", "done"]
    desk.OpenCase(accession="stat", order={"urgent": True})
    read = {"miss": "malignant?", "milder": "benign", "stat": "benign?", "done": "benign"}
    for name in reversed(order):
        if name == "waiting":
            desk.submit(name)
        else:
            desk.read(name, read.get(name, name), origin={"scanner": name})
    for name, diagnosis in {"miss": "benign", "milder": "malignant", "done": "benign"}.items():
        desk.SignOutCase(accession=name, codes=[diagnosis])

    assert accessions(desk) == order
    assert accessions(desk, discordant=True) == order[:2]
    assert accessions(desk, search=" LIGN") == ["malignant", "malignant?"]
    assert accessions(desk, label="benign", signed_out=False) == ["stat", "benign?", "benign"]
    assert accessions(desk, statuses=[result_pb2.DECIDED], scanner="done") == ["done"]
    assert accessions(desk, urgencies=[pb.URGENCY_WAITING], model=desk.model[:6]) == ["waiting"]
    assert not accessions(desk, month="2001-01") and not accessions(desk, reviewed=True)


def test_pages_give_each_case_once(desk):
    fill(desk.store, 70)
    pages = [desk.ListCases(page_size=30)]
    while token := pages[-1].next_page_token:
        pages.append(desk.ListCases(page_size=30, page_token=token))
    assert [case.accession for page in pages for case in page.cases] == accessions(
        desk, page_size=100
    )
    assert [(len(page.cases), page.total) for page in pages] == [(30, 70), (30, 70), (10, 70)]


def test_a_gateway_sees_what_another_changed_and_mends_a_damaged_worklist(store):
    one, other = Desk(store), Desk(store)
    one.read("case", "malignant")
    assert not accessions(other, discordant=True)
    one.SignOutCase(accession="case", codes=["benign"])
    assert accessions(other, discordant=True) == ["case"]
    (key,) = one.stored("index/worklist/")
    store.put(key, store.get(key)[:-1])
    assert accessions(other, discordant=True) == ["case"]


class CountingStore(MemoryStore):
    def __init__(self):
        super().__init__()
        self.requests, self.inside = Counter(), False

    def __getattribute__(self, name):
        found = super().__getattribute__(name)
        if name not in ("read", "put", "create", "swap", "stat", "list", "open", "delete"):
            return found

        def counted(*arguments, **named):
            outermost, self.inside = not self.inside, True
            try:
                self.requests[name] += outermost
                return found(*arguments, **named)
            finally:
                self.inside = not outermost

        return counted


def requests_with(count):
    store = CountingStore()
    Desk(store).read("case", "benign", files=FILES)
    fill(store, count, records=False)
    desk, taken = Desk(store, default_model=False), []
    case_id = desk.ledger.hashes.case("case")
    for call in [
        *[lambda: desk.ListCases(page_size=50)] * 2,
        lambda: desk.ListCases(search="F-9", discordant=True),
        lambda: fetched(desk.FetchReportFile(case_id=case_id, slide=1, name="report/0-0-1.jpg")),
    ]:
        store.requests.clear()
        assert call()
        taken.append(store.requests.total())
    assert desk.ListCases().total == count + 1
    return taken


def test_the_worklist_and_a_tile_take_as_many_requests_with_10_000_cases_as_with_100():
    assert requests_with(100) == requests_with(10_000) == [68, 2, 2, 4]


def test_each_list_is_audited_under_its_cases_and_a_view_s_tiles_once(desk):
    job = desk.read("case", "benign", files=FILES)
    case = desk.ListCases(person="Dr A").cases[0]
    desk.ListCases(person="Dr B")
    for name in ("report.html", "report/0-0-1.jpg", "report/900-0-1.jpg"):
        fetched(desk.FetchReportFile(case_id=case.id, slide=1, name=name, person="Dr B"))
    records = desk.ListAuditRecords(accession="case").records
    assert [(one.person, one.method, *one.ids) for one in records[1:5]] == [
        ("Dr A", "ListCases", case.id),
        ("Dr B", "ListCases", case.id),
        *[("Dr B", "FetchReportFile", job.id)] * 2,
    ]
    assert not desk.stored("audit/lists/")


def test_every_file_of_a_report_is_found_alone_and_in_the_whole(desk):
    desk.read("case", "malignant", "A/1")
    job = desk.read("case", "benign", "A/1", files=FILES)
    request = {"case_id": desk.GetCase(accession="case").id, "slide": 2}
    whole = zipfile.ZipFile(io.BytesIO(fetched(desk.FetchReport(accession="case"))))
    assert sorted(whole.namelist()) == sorted(f"2/{name}" for name in NAMES)
    for name in NAMES:
        expected = name.removeprefix("report/").encode()
        assert fetched(desk.FetchReportFile(**request, name=name)) == expected
        assert fetched(desk.FetchArtefact(id=job.id, name=f"0/{name}")) == expected
        assert whole.read(f"2/{name}") == expected
    for name in ("", "report/", "report/5-5-1.jpg", "../spec", "report/x/stage.js"):
        missing = code_of(lambda name=name: fetched(desk.FetchReportFile(**request, name=name)))
        assert missing == Code.NOT_FOUND


def test_a_blind_reader_gets_the_tissue_and_no_file_with_the_answer(desk):
    desk.UpdateCaseSettings(settings={"blind": True})
    desk.read("case", "benign", files=FILES)
    request = {"case_id": desk.GetCase(accession="case").id, "person": "Dr A"}
    refused = {
        name
        for name in (*NAMES, "report/answer.bundle.zip")
        if code_of(desk.FetchReportFile, **request, slide=1, name=name) == Code.FORBIDDEN
    }
    assert refused == {
        *("report.html", "result.json", "report/answer-slide.js", "report/answer.bundle.zip")
    }
    assert code_of(desk.FetchReport, **request) == Code.FORBIDDEN
