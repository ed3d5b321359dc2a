"""One HTML file that works offline. Every value is escaped, and no other script may run in it."""

import base64
import hashlib
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

_TEMPLATES = Environment(
    loader=PackageLoader("pyg_dualgcn.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
)


def write_page(path: Path, template: str, **values: object) -> None:
    script = _TEMPLATES.get_template("search.js").render()
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = _TEMPLATES.get_template(template).render(
        script=Markup(script), script_hash=f"sha256-{digest}", **values
    )
    path.write_text(page, "utf-8", newline="\n")
