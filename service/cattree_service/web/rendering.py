"""Templates, and the headers that keep a page from running or fetching anything."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from typing import Any

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cattree.internal.pages import counted, number_text, printable

_STYLE = files("cattree_service.web").joinpath("style.css").read_text("utf-8")
_LOCKED = "default-src 'none'; img-src data:; base-uri 'none'; frame-ancestors 'self'"
_STYLE_HASH = b64encode(sha256(_STYLE.encode()).digest()).decode()
_WITHOUT_SCRIPTS = f"style-src 'sha256-{_STYLE_HASH}'; form-action 'self'"

_templates = Environment(
    loader=PackageLoader("cattree_service.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals["style"] = Markup(_STYLE)
_templates.filters.update(
    counted=counted,
    number=number_text,
    printable=printable,
    percent=lambda share: f"{share:.1%}",
    moment=lambda moment: f"{moment:%Y-%m-%d %H:%M} UTC",
)


def render(
    template: str, context: dict[str, Any], *, status: int = 200, allow: str = _WITHOUT_SCRIPTS
) -> HTMLResponse:
    headers = {
        "Content-Security-Policy": f"{_LOCKED}; {allow}",
        "X-Content-Type-Options": "nosniff",
        # With no-referrer, a browser would send the form with a null Origin, which is refused.
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-cache",
    }
    return HTMLResponse(_templates.get_template(template).render(context), status, headers)
