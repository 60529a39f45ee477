"""Filling in a page's template. Whatever is put in is escaped."""

from pathlib import Path

import jinja2
from markupsafe import Markup

STATIC = Path(__file__).with_name("static")

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    optimized=False,  # Folding constants takes longer than it saves on a page filled in once.
)


def render(page: str, **values: object) -> bytes:
    """templates/`page`.html, with its style sheets inside it."""
    style = "".join((STATIC / f"{name}.css").read_text("utf-8") for name in ("page", page))
    return _TEMPLATES.get_template(f"{page}.html").render(style=Markup(style), **values).encode()
