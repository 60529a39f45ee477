"""The files of a slide's own report, which the case page shows in a frame.

The gateway decides what this person may have, so blind mode does not depend on the browser.
"""

from pathlib import PurePosixPath

from starlette.responses import Response

from secondread.errors import Code, SecondreadError
from secondread_desk.visits import Visit

_TYPES = {".html": "text/html", ".js": "text/javascript", ".jpg": "image/jpeg", ".png": "image/png"}
# A report's page has a policy of its own too, and a browser enforces both.
_POLICY = (
    "default-src 'none'; script-src 'self'; img-src 'self' data:; style-src 'unsafe-inline'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
)


def file(visit: Visit) -> Response:
    path = visit.request.path_params
    kind = _TYPES.get(PurePosixPath(path["name"]).suffix)
    if kind is None or path["slide"] >= 1 << 32:
        raise SecondreadError("The report has no such file.", Code.NOT_FOUND)
    data = visit.gateway.report_file(path["case"], path["slide"], path["name"])
    return Response(data, media_type=kind, headers={"Content-Security-Policy": _POLICY})
