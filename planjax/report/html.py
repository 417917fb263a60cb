"""Self-contained pages from the templates, with everything escaped."""

import base64
from pathlib import Path
from typing import Any

import jinja2

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("planjax.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)


def inline(png: Path) -> str:
    return "data:image/png;base64," + base64.b64encode(png.read_bytes()).decode()


def write(path: Path, template: str, **values: Any) -> Path:
    path.write_text(_TEMPLATES.get_template(template).render(values), encoding="utf-8")
    return path
