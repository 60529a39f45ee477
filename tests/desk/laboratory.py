"""A gateway in this process with real cases, and a desk in front of it."""

import itertools
import re
from contextlib import contextmanager

from bs4 import BeautifulSoup
from starlette.responses import Response
from starlette.testclient import TestClient

from secondread import synthetic
from secondread.client.connection import Connection
from secondread.client.models import Models
from secondread.serving.embedded import embedded_gateway
from secondread.store import FolderStore
from secondread.v1 import cases_pb2 as pb
from secondread.v1 import gateway_pb2, jobs_pb2
from secondread_desk.app import build_app
from secondread_desk.gateway import Gateway
from secondread_desk.links import OneTimeLinks
from secondread_desk.seals import Seal
from secondread_desk.sessions import Cookies, Person, Role, Sessions
from secondread_desk.settings import Settings

WEB = "https://desk.test"
KEYS = ["k" * 32]
MARKUP = '"><script>window.ran = 1</script><img src=x onerror="window.ran = 1">'
_numbers = itertools.count(1)


class Laboratory:
    """Every case gets the same slide, which is read once and then found in the cache."""

    def __init__(self, channel, store, folder):
        local = store if isinstance(store, FolderStore) else None
        self.store, self._connection = store, Connection(channel, local)
        self.stub = self._connection.stub
        Models(self._connection).make_default("starter")
        synthetic.write_slide(folder / "slide.tiff", width_px=1100, height_px=900, lesions=1)
        self.slide = self._connection.register(folder / "slide.tiff")

    def case(self, accession=None, slides=("1",), blind=False):
        accession = accession or f"S27-{next(_numbers):04d}"
        self.set_blind(blind)
        inputs = [{"sha256": self.slide, "specimen_id": "A", "slide_id": name} for name in slides]
        spec = jobs_pb2.JobSpec(accession=accession, analysis={"slides": inputs})
        job = self.stub.SubmitJob(gateway_pb2.SubmitJobRequest(spec=spec))
        *_, job = self.stub.WatchJob(gateway_pb2.WatchJobRequest(id=job.id))
        assert job.state == jobs_pb2.SUCCEEDED, job.error
        self.set_blind(False)
        return self.get(accession)

    def get(self, accession):
        return self.stub.GetCase(pb.GetCaseRequest(accession=accession))

    def set_blind(self, blind):
        change = {"settings": {"blind": blind}, "update_mask": {"paths": ["blind"]}}
        self.stub.UpdateCaseSettings(pb.UpdateCaseSettingsRequest(**change))

    def audit(self, accession):
        request = gateway_pb2.ListAuditRecordsRequest(accession=accession, page_size=100)
        return {(one.person, one.method) for one in self.stub.ListAuditRecords(request).records}


@contextmanager
def laboratory(store, folder):
    with embedded_gateway(store, 1, "") as channel:
        yield Laboratory(channel, store, folder)


def desk(stub, announce=print, keys=KEYS):
    """With None to `announce` one-time links, it has a provider: follow no redirect to that."""
    settings = Settings(web=WEB, oidc_client_id="desk")
    links = announce and OneTimeLinks(WEB, "local user", announce)
    if links:
        links.announce()
    return build_app(settings, Gateway(stub), keys, links)


def cookie_of(person, keys=KEYS):
    response = Response()
    Sessions(Seal(keys, "session"), Cookies(True, None), None, 1).start(response, person)
    return re.match("[^;]*", response.headers["set-cookie"])[0]


class Reader(TestClient):
    """Someone who is signed in."""

    def __init__(self, app, role=Role.PATHOLOGIST, name="Test Pathologist"):
        self.person = Person(name, role)
        super().__init__(app, WEB, cookies=dict([cookie_of(self.person).split("=", 1)]))

    def page(self, path):
        response = self.get(path)
        assert response.status_code == 200, response.text
        return parsed(response)

    def submit(self, form, **fields):
        """Send a form of a page with its hidden fields, as a browser would."""
        hidden = {one["name"]: one["value"] for one in form.select("input[type=hidden]")}
        return self.post(form["action"], data=hidden | fields)


def parsed(response):
    return BeautifulSoup(response.text, "html.parser")
