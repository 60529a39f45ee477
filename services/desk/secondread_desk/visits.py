"""What a page's handler is given, and how it fills in a template. Whatever goes in is escaped."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse

from secondread import triage
from secondread.v1 import cases_pb2
from secondread_desk import wording
from secondread_desk.gateway import Gateway
from secondread_desk.seals import Seal
from secondread_desk.sessions import Person, Role

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals.update(pb=cases_pb2, Role=Role, triage=triage, wording=wording)


def render(page: str, person: Person | None, status: int = 200, **values: object) -> HTMLResponse:
    text = _TEMPLATES.get_template(f"{page}.html").render(page=page, person=person, **values)
    return HTMLResponse(text, status)


@dataclass(frozen=True)
class Visit:
    """A request from someone who may make it. `seal` hides text that goes in an address."""

    request: Request
    person: Person
    form: Mapping[str, str]
    gateway: Gateway
    seal: Seal

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    def sealed_query(self, name: str) -> str:
        return str(self.seal.open(self.query(name)) or "")

    def render(self, page: str, status: int = 200, **values: object) -> HTMLResponse:
        return render(page, self.person, status, **values)
