"""Filling in a page's template, and bundling the small files beside it."""

import base64
import hashlib
import zipfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup

from secondread_gateway.pipeline.run import Run

STATIC = Path(__file__).with_name("static")

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    optimized=False,  # Folding constants takes longer than it saves on a page filled in once.
)


def render(page: str, sheet: str, **values: object) -> bytes:
    """templates/`page`.html, with static/`sheet`.css inside it. `values` are escaped."""
    style, digest = _style(sheet)
    template = TEMPLATES.get_template(f"{page}.html")
    return template.render(style=style, style_hash=digest, **values).encode()


def write_bundle(run: Run, name: str, files: Iterable[tuple[str, bytes]]) -> None:
    """The artefact `name`.bundle.zip, which a client unpacks where it lies."""
    key = run.output(f"{name}.bundle.zip")
    with run.workspace.store.writing(key) as file, zipfile.ZipFile(file, "w") as bundle:
        for member, data in files:
            bundle.writestr(zipfile.ZipInfo(member), data)


@cache
def _style(sheet: str) -> tuple[Markup, str]:
    """The text, and the hash by which a page's security policy allows it and no other style."""
    style = "".join((STATIC / f"{name}.css").read_text("utf-8") for name in ("page", sheet))
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return Markup(style), f"sha256-{digest}"
