"""One HTML file that works offline. Every value is escaped, and no other script may run in it."""

import base64
import hashlib
from collections.abc import Sequence
from datetime import date
from importlib.resources import files
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

_MOST_CHARACTERS = 30_000_000  # Of all texts together. More would make a page slow to open.
_TEMPLATES = Environment(
    loader=PackageLoader("pyg_dualgcn.tools.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(**values)


def write_page(path: Path, name: str, title: str, sources: Sequence[str], **values: object) -> None:
    """From the template ``name.html`` and the script ``name.js``."""
    folder = files("pyg_dualgcn.tools.report") / "templates"
    script = "".join((folder / f"{each}.js").read_text("utf-8") for each in ("base", name))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = render(
        f"{name}.html",
        script=Markup(script),
        script_hash=f"sha256-{digest}",
        title=title,
        sources=sources,
        date=date.today().isoformat(),
        **values,
    )
    path.write_text(page, "utf-8", "replace", newline="\n")


def fitting_texts(texts: list[str]) -> list[str]:
    """Whole or, if together they are too long for a page, with the longest cut."""
    lengths, limit = np.array(list(map(len, texts))), _MOST_CHARACTERS
    while np.minimum(lengths, limit).sum() > _MOST_CHARACTERS:
        limit = limit * 3 // 4
    note = "… (cut, to keep the page quick)"
    return [text if len(text) <= limit else text[:limit] + note for text in texts]
