"""What the pages show and store, on a real gateway."""

import json
import zipfile

import grpc
import pytest

from secondread.v1 import cases_pb2 as pb
from secondread.v1.gateway_pb2 import DeleteCaseRequest
from secondread.v1.gateway_pb2_grpc import GatewayServiceStub
from secondread_desk.pages import worklist
from secondread_desk.sessions import Role
from tests.desk.laboratory import MARKUP, Reader, desk, parsed


def marks(*slides):
    square = {"shell": {"x": [10, 300, 300, 10], "y": [10, 10, 300, 300]}}
    listed = [{"slide": slide, "label": "malignant", "polygons": [square]} for slide in slides]
    return json.dumps({"marks": listed})


def accessions(page):
    return [cell.text.strip() for cell in page.select(".cases tbody th > a")]


def review_form(reader, case):
    return reader.page(f"/cases/{case.id}").select_one("#review")


def other_class(case):
    return next(name for name in case.classes if name != case.verdict.label)


def test_the_worklist_is_searched_filtered_and_paged_with_no_accession_in_a_link(
    lab, reader, monkeypatch
):
    monkeypatch.setattr(worklist, "_PAGE_SIZE", 2)
    plain, done, discordant = (lab.case(f"Zyzzyva {name}") for name in ("1", "2", "3"))
    for case, code in ((done, done.verdict.label), (discordant, other_class(discordant))):
        lab.stub.SignOutCase(pb.SignOutCaseRequest(id=case.id, codes=[code]))
    form = reader.page("/").select_one("form.filters")
    found = reader.submit(form, search=" zyzz ")
    first = parsed(found)
    assert accessions(first) == [discordant.accession, plain.accession]
    assert len(first.select(".discordant")) == 1 and "3 cases" in first.select_one("#total").text
    assert accessions(reader.page(first.select_one("[rel=next]")["href"])) == [done.accession]
    lists = {a.text: accessions(reader.page(a["href"])) for a in first.select(".tabs a")}
    assert (lists["Discordant"], lists["Done"]) == ([discordant.accession], [done.accession])
    assert not accessions(parsed(reader.submit(form, search="zyzz", status="decided")))
    links = [str(found.url), *(a["href"] for a in first.select("[href]"))]
    assert not any("zyzz" in link.lower() for link in links)


def test_a_review_sent_twice_is_stored_once_under_its_author(lab, reader):
    case = lab.case()
    form = review_form(reader, case)
    assert form.select_one("button.main")["value"] == case.verdict.label
    for _ in range(2):
        saved = reader.submit(form, label=other_class(case), comment="See the\r\nmargin.")
        assert parsed(saved).select_one("#saved")
    reader.submit(review_form(reader, case), label=case.verdict.label)
    assert [(r.author, r.opinion, r.comment) for r in lab.get(case.accession).reviews] == [
        (reader.person.name, pb.DISAGREE, "See the\nmargin."),
        (reader.person.name, pb.AGREE, ""),
    ]


def test_an_answer_on_an_outdated_page_is_refused_and_nothing_typed_is_lost(lab, reader):
    case = lab.case()
    form = review_form(reader, case)
    lab.case(case.accession, slides=["2"])
    refused = reader.submit(form, label=case.verdict.label, comment="Kept", marks=marks(1))
    again = parsed(refused).select_one("#review")
    assert refused.status_code == 409 and not lab.get(case.accession).reviews
    assert (again.textarea.text, again.select_one("[name=marks]")["value"]) == ("Kept", marks(1))
    reader.submit(again, label=case.verdict.label)
    assert len(lab.get(case.accession).reviews[0].marks) == 1


def test_new_marks_replace_one_s_own_and_no_one_else_s(lab, app, reader):
    case, colleague = lab.case(slides=["1", "2"]), Reader(app, name="Test Colleague")

    def marked():
        return [(r.author, m.slide) for r in lab.get(case.accession).reviews for m in r.marks]

    colleague.submit(review_form(colleague, case), marks=marks(1))
    reader.submit(old_form := review_form(reader, case), marks=marks(1, 2))
    reader.submit(review_form(reader, case), marks=marks(2))
    reader.submit(old_form, marks=marks(1, 2))  # Sent again, late.
    for bad in (marks(9), "[", '{"marks": [{"slide": 1, "polygons": [{"shell": {"x": [1]}}]}]}'):
        assert reader.submit(review_form(reader, case), marks=bad).status_code == 400
    reader.submit(review_form(reader, case), comment="Leaves the marks alone")
    assert marked() == [("Test Colleague", 1), (reader.person.name, 2)]
    reader.submit(review_form(reader, case), marks=marks())
    assert marked() == [("Test Colleague", 1)]


def test_a_blind_case_gives_each_person_nothing_of_the_answer_until_they_give_theirs(lab, app):
    case = lab.case(blind=True)
    first, second = Reader(app, Role.DIRECTOR, "Test First"), Reader(app, name="Test Second")
    folder, files = f"/cases/{case.id}/slides/1/", {}
    artefacts = lab.store.root / "jobs" / case.slides[0].job / "artefacts/1/0"
    for bundle in artefacts.glob("report/*.zip"):
        with zipfile.ZipFile(bundle) as archive:
            files |= {f"report/{name}": bundle.name for name in archive.namelist()}
    answers = ["report.html", *(name for name in files if files[name].startswith("answer"))]
    assert len(answers) > 1

    def sees_answer(reader):
        page = reader.page(f"/cases/{case.id}")
        row = parsed(reader.submit(reader.page("/").select_one(".filters"), search=case.accession))
        signs = [reader.get(folder + name).status_code == 200 for name in answers]
        signs += [
            "leans" in page.text,
            "leans" in row.text,
            page.iframe["src"].endswith("report.html"),
        ]
        signs += [bool(page.select(".chances")), bool(row.select("meter")), "Private" in page.text]
        assert len(set(signs)) == 1, signs
        return signs[0]

    assert not sees_answer(first)
    for name in ("blind.html", "report/overview.jpg", "report/0-0-1.jpg", "report/slide.js"):
        assert first.get(folder + name).status_code == 200
    for name in (
        "result.json",
        "regions.csv",
        "report/%2e%2e/report.html",
        "report//answer-slide.js",
    ):
        assert first.get(folder + name).status_code in (403, 404)
    form = review_form(first, case)
    first.submit(form, comment="No class")
    first.submit(form, other="1")
    sign_out = {"csrf": first.person.session, "diagnosis": "benign"}
    assert first.post(f"/cases/{case.id}/diagnosis", data=sign_out).status_code == 409
    assert not sees_answer(first)
    first.submit(form, label="benign", comment="Private")
    assert sees_answer(first) and not sees_answer(second)


def test_the_director_sees_a_recorded_diagnosis_in_the_figures(lab, app):
    case, director = lab.case(), Reader(app, Role.DIRECTOR)
    form = director.page(f"/cases/{case.id}").select_one("#diagnosis form")
    assert parsed(director.submit(form, diagnosis=other_class(case))).select_one(".discordant")
    page = director.page("/director")
    share = lab.stub.GetCaseStatistics(pb.GetCaseStatisticsRequest()).overall.agreement
    assert share.count < share.total
    assert f"{share.count} of {share.total}; interval" in page.select_one("#agreement").text
    assert case.accession in accessions(page)
    for group in ("month", "model"):
        assert accessions(director.page(page.select_one(f"#by-{group} tbody a")["href"]))
    assert "0 cases" in director.page("/director?last_month=2001-01").text


def test_an_unmatched_slide_is_assigned_only_to_a_case_that_exists(lab, reader):
    case = lab.case()
    lab.stub.PutUnmatchedSlide(
        pb.PutUnmatchedSlideRequest(
            slide=pb.UnmatchedSlide(key="k 1", name="1.svs", candidates=["A", "B"])
        )
    )
    form = reader.page("/unmatched").select_one("[value='k 1']").find_parent("form")
    assert reader.submit(form, accession="no such case").status_code == 400
    assert "gave it to" in reader.submit(form, accession=case.accession, slide_id="7").text
    listed = lab.stub.ListUnmatchedSlides(pb.ListUnmatchedSlidesRequest()).slides
    assert next(one.assignment for one in listed if one.key == "k 1") == pb.Assignment(
        accession=case.accession, slide_id="7", author=reader.person.name
    )


def test_a_case_with_no_slide_yet_says_what_it_waits_for(lab, reader):
    order = {"slides": [{"specimen_id": "B", "slide_id": "4"}], "urgent": True}
    case = lab.stub.OpenCase(pb.OpenCaseRequest(accession="Ordered", order=order))
    page = reader.page(f"/cases/{case.id}")
    assert "No result yet" in page.select_one("#verdict").text and not page.iframe
    assert page.select_one(".slide").text.split() == ["B", "·", "4", "Not", "received"]
    assert "Ordered" in accessions(reader.page("/?view=waiting"))


def test_a_deleted_case_is_gone(lab, reader, tmp_path):
    case, kept = lab.case(), lab.case()
    paths = [f"/cases/{case.id}{rest}" for rest in ("", "/slides/1/report/0-0-1.jpg")]
    form = review_form(reader, case)
    assert [reader.get(path).status_code for path in paths] == [200, 200]
    lab.stub.DeleteCase(DeleteCaseRequest(accession=case.accession))
    assert [reader.get(path).status_code for path in paths] == [404, 404]
    assert reader.submit(form, label="benign").status_code == 404
    assert "cannot be shown" in reader.get(paths[1], headers={"sec-fetch-dest": "iframe"}).text
    listed = accessions(reader.page("/?view=all"))
    assert kept.accession in listed and case.accession not in listed


def test_a_damaged_report_is_called_so(lab, reader):
    case = lab.case()
    for bundle in (lab.store.root / "jobs" / case.slides[0].job).rglob("*.zip"):
        bundle.write_bytes(bundle.read_bytes()[:100])
    assert "is damaged" in reader.get(f"/cases/{case.id}/slides/1/report/0-0-1.jpg").text


def test_people_s_text_stays_text(lab, app):
    case, reader = lab.case(MARKUP, slides=[MARKUP]), Reader(app, Role.DIRECTOR, MARKUP)
    texts = dict.fromkeys(("key", "source", "name", "reason"), MARKUP)
    lab.stub.PutUnmatchedSlide(
        pb.PutUnmatchedSlideRequest(slide=pb.UnmatchedSlide(**texts, candidates=[MARKUP]))
    )
    reader.submit(review_form(reader, case), comment=MARKUP)
    pages = [reader.page(path) for path in (f"/cases/{case.id}", "/unmatched")]
    pages.append(parsed(reader.submit(reader.page("/").select_one(".filters"), search=MARKUP)))
    pages += [parsed(reader.get(path, params={"scanner": MARKUP})) for path in ("/", "/director")]
    assert pages[0].blockquote.text == pages[0].select_one("#accession").text == MARKUP
    assert MARKUP in accessions(pages[2])
    assert not any(page.select("script:not([src]), [onerror]") for page in pages)


@pytest.mark.parametrize(
    "path",
    [
        *("/cases/none", "/cases/%00%ff", "/nothing", "/static/..%2fapp.py", "/?month=soon"),
        *("/?page=x&search=%ff&view=x&status=x", "/director?first_month=x", "/unmatched?page=x"),
        *("/cases/{id}?slide=x&marks=x&saved=x", "/cases/{id}/slides/99999999999/report.html"),
        *("/cases/{id}/slides/0/report.html", "/cases/{id}/slides/1/report/9-9-1.jpg"),
    ],
)
def test_a_mistyped_address_is_no_fault(lab, app, path):
    case = lab.stub.ListCases(pb.ListCasesRequest()).cases or [lab.case()]
    answer = Reader(app, Role.DIRECTOR).get(path.format(id=case[0].id))
    assert answer.status_code in (200, 400, 404) and parsed(answer).h1


def test_with_the_gateway_down_a_page_says_so(tmp_path):
    with grpc.insecure_channel(f"unix:{tmp_path}/none") as channel:
        answer = Reader(desk(GatewayServiceStub(channel))).get("/")
    assert answer.status_code == 503 and "The gateway did not answer" in answer.text
