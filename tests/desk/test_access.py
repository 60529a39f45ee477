"""Who may do what: every route, forged forms, one-time links and logging out."""

import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.testclient import TestClient

from secondread.errors import SecondreadError
from secondread.v1.cases_pb2 import PutUnmatchedSlideRequest
from secondread_desk.app import MAX_FORM_BYTES
from secondread_desk.openid import person_of
from secondread_desk.seals import Seal
from secondread_desk.sessions import Person, Role
from secondread_desk.settings import Settings
from tests.desk.laboratory import KEYS, WEB, Reader, cookie_of, desk

PUBLIC = {"/auth/sign-in", "/auth/callback", "/auth/link", "/static/{name}"}
NEEDS = {
    ("GET", "/"): Role.VIEWER,
    ("POST", "/search"): Role.VIEWER,
    ("GET", "/cases/{case}"): Role.VIEWER,
    ("GET", "/cases/{case}/slides/{slide:int}/{name:path}"): Role.VIEWER,
    ("POST", "/cases/{case}/reviews"): Role.PATHOLOGIST,
    ("POST", "/cases/{case}/diagnosis"): Role.PATHOLOGIST,
    ("GET", "/unmatched"): Role.VIEWER,
    ("POST", "/unmatched"): Role.PATHOLOGIST,
    ("GET", "/director"): Role.DIRECTOR,
    ("POST", "/auth/log-out"): Role.VIEWER,
}


@pytest.fixture(scope="module")
def case(lab):
    lab.stub.PutUnmatchedSlide(
        PutUnmatchedSlideRequest(slide={"key": "walked", "name": "walked.svs"})
    )
    return lab.case()


def send(app, case, method, path, cookie="", csrf="", **headers):
    """A request that would succeed, if the sender were allowed to make it."""
    values = {"case": case.id, "slide": "1", "name": "report.html"}
    path = re.sub(r"{(\w+).*?}", lambda found: values[found[1]], path)
    form = {"csrf": csrf, "comment": "seen", "diagnosis": "benign", "key": "walked", "dismiss": "1"}
    client = TestClient(app, WEB, headers={"cookie": cookie, **headers}, follow_redirects=False)
    return client.request(method, path, data=form if method == "POST" else None)


@pytest.mark.parametrize("links", [None, print], ids=["provider", "links"])
def test_the_walk_covers_every_route(lab, links):
    routes = [route for route in desk(lab.stub, links).routes if route.path not in PUBLIC]
    assert {(m, route.path) for route in routes for m in route.methods - {"HEAD"}} == set(NEEDS)


@pytest.mark.parametrize(("method", "path"), NEEDS)
def test_a_route_refuses_a_missing_expired_or_lesser_sign_in(lab, case, method, path):
    app, needed = desk(lab.stub, None), NEEDS[method, path]
    director, before = Person("Test Director", Role.DIRECTOR), lab.get(case.accession)
    with pytest.MonkeyPatch.context() as patch:
        earlier = time.time() - 8 * 3600 - 5
        patch.setattr(time, "time", lambda: earlier)
        expired = cookie_of(director)
    forged = cookie_of(director, keys=["another secret " * 3])
    for cookie in ("", expired, forged, cookie_of(director)[:-6]):
        refused = send(app, case, method, path, cookie, director.session)
        if method == "GET":
            assert refused.headers["location"].startswith("/auth/sign-in?")
            assert not refused.content
            refused = send(app, case, method, path, cookie, **{"sec-fetch-dest": "image"})
        assert refused.status_code == 401 and case.accession not in refused.text
        assert send(desk(lab.stub), case, method, path, cookie).status_code == 401
    for lesser in (Person("Test Lesser", role) for role in Role if role < needed):
        refused = send(app, case, method, path, cookie_of(lesser), lesser.session)
        assert refused.status_code == 403 and case.accession not in refused.text
    assert lab.get(case.accession) == before

    allowed = Person("Test Allowed", needed)
    answer = send(app, case, method, path, cookie_of(allowed), allowed.session)
    assert answer.status_code in (200, 303) and "sign-in" not in answer.headers.get("location", "")
    assert answer.headers["cache-control"] == "private, no-store"
    assert "default-src 'none'; script-src 'self';" in answer.headers["content-security-policy"]


@pytest.mark.parametrize("path", [path for method, path in NEEDS if method == "POST"])
def test_a_forged_form_changes_nothing(lab, app, case, path):
    person, other = Person("Test Victim", Role.DIRECTOR), Person("Test Other", Role.DIRECTOR)
    cookie, before = cookie_of(person), lab.get(case.accession)
    for csrf in ("", other.session, "é"):
        assert send(app, case, "POST", path, cookie, csrf).status_code == 403
    for site in ("cross-site", "same-site"):
        sent = send(app, case, "POST", path, cookie, person.session, **{"sec-fetch-site": site})
        assert sent.status_code == 403
    assert lab.get(case.accession) == before


def test_an_oversized_form_is_refused(reader):
    form = {"csrf": reader.person.session, "search": "x" * MAX_FORM_BYTES}
    assert reader.post("/search", data=form).status_code == 413


def test_a_link_works_once_and_gives_a_guarded_cookie(lab):
    links = []
    app = desk(lab.stub, links.append)
    first, second = TestClient(app, WEB), TestClient(app, WEB)
    assert first.get("/auth/link?token=").status_code == 401
    signed_in = first.get(links[0])
    assert signed_in.status_code == 200 and "local user" in signed_in.text
    cookie = signed_in.history[0].headers["set-cookie"]
    assert cookie.startswith("__Host-") and {"HttpOnly", "Secure", "SameSite=lax"} < {
        *cookie.split("; ")
    }
    assert second.get(links[0]).status_code == second.get("/").status_code == 401
    assert second.get(links[1]).status_code == 200


def test_a_session_works_on_any_replica_until_it_is_logged_out(lab, reader):
    copied = {"cookie": cookie_of(reader.person)}

    def on_another_replica(keys=KEYS):
        client = TestClient(desk(lab.stub, keys=keys), WEB, headers=copied)
        return client.get("/").status_code

    assert on_another_replica() == on_another_replica(["a newer secret " * 3, *KEYS]) == 200
    assert "logged out" in reader.submit(reader.page("/").select_one("form.who")).text
    assert on_another_replica() == reader.get("/", headers=copied).status_code == 401


def test_each_view_is_audited_under_the_person_s_name(lab, app):
    case, name = lab.case(), "Zoë Ōno (zo)"
    reader = Reader(app, name=name)
    reader.get(reader.page(f"/cases/{case.id}").iframe["src"])
    assert {(name, "GetCase"), (name, "FetchReportFile")} <= lab.audit(case.accession)
    reader.page("/")
    assert (name, "ListCases") in lab.audit("") | lab.audit(case.accession)


@given(st.text(), st.text())
def test_a_seal_opens_only_what_it_closed(text, other):
    seal = Seal(KEYS, "address")
    assert seal.open(seal.close(text)) == text
    assert seal.open(other) is None
    assert Seal(KEYS, "session").open(seal.close(text)) is None


@pytest.mark.parametrize(
    ("groups", "role"),
    [
        (["lab", "Breast pathology"], Role.PATHOLOGIST),
        ("lab", Role.VIEWER),
        (["la", "", "pathology", {"lab": 1}], Role.NONE),
        (None, Role.NONE),
    ],
)
def test_the_highest_role_of_a_person_s_groups_counts(groups, role):
    settings = Settings(viewers="lab", pathologists="residents, Breast pathology")
    person = person_of(
        {"sub": "17", "email": "a@b.test", "name": "A B", "groups": groups}, settings
    )
    assert (person.name, person.role) == ("A B (a@b.test)", role)


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"host": "0.0.0.0"}, "TLS_DIR"),
        ({"web": "http://desk.test"}, "SECONDREAD_WEB must start with https"),
        ({"web": "https://desk.test/desk"}, "no path"),
        ({"oidc_issuer": "http://provider.test"}, "ISSUER must start with https"),
        ({"oidc_issuer": "https://provider.test"}, "SECRET_FILE.*CLIENT_ID.*PATHOLOGISTS"),
        ({"port": "many"}, "SECONDREAD_DESK_PORT"),
    ],
)
def test_unsafe_settings_are_refused_by_name(given, named):
    with pytest.raises(SecondreadError, match=named):
        Settings.from_environment(**given)
