"""Templates, and the headers that keep a page from running or fetching anything but its own."""

import json
from base64 import b64encode
from functools import partial
from hashlib import sha256
from importlib.resources import files
from typing import Any

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cattree.internal.pages import class_text, counted, label_text, number_text, printable


def _inlined(name: str) -> tuple[Markup, str]:
    """A file that every page holds, and the source that allows it in a policy."""
    text = files("cattree_service.web").joinpath(name).read_text("utf-8")
    return Markup(text), f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


_STYLE, _STYLE_SOURCE = _inlined("style.css")
_SCRIPT, _SCRIPT_SOURCE = _inlined("page.js")
_LOCKED = "default-src 'none'; img-src data:; base-uri 'none'; frame-ancestors 'self'"
_OWN = (
    f"style-src {_STYLE_SOURCE}; script-src {_SCRIPT_SOURCE}; "
    "connect-src 'self'; form-action 'self'"
)

_templates = Environment(
    loader=PackageLoader("cattree_service.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(style=_STYLE, script=_SCRIPT)
_templates.filters.update(
    class_name=class_text,
    counted=counted,
    json=partial(json.dumps, ensure_ascii=False),
    label=label_text,
    number=number_text,
    printable=printable,
    percent=lambda share: f"{share:.1%}",
    moment=lambda moment: f"{moment:%Y-%m-%d %H:%M} UTC",
)


def render(
    template: str, context: dict[str, Any], *, status: int = 200, allow: str = _OWN
) -> HTMLResponse:
    headers = {
        "Content-Security-Policy": f"{_LOCKED}; {allow}",
        "X-Content-Type-Options": "nosniff",
        # With no-referrer, a browser would send the form with a null Origin, which is refused.
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-cache",
    }
    return HTMLResponse(_templates.get_template(template).render(context), status, headers)
