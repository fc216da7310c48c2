"""Blocks as one HTML file that loads nothing and runs no script."""

import base64
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import jinja2

from earmark_core.files import write_text
from earmark_evaluation.report.blocks import Measure, Section


def write_page(
    path: Path,
    title: str,
    sections: Sequence[Section],
    notices: Sequence[str] = (),
    subtitle: str = "",
    contents: bool = False,
) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    environment.filters["by_kind"] = lambda blocks: groupby(blocks, lambda b: type(b).__name__)
    environment.filters["anchor"] = lambda title: "-".join(title.lower().split())
    environment.tests["measure"] = lambda cell: isinstance(cell, Measure)
    template = environment.get_template("page.html")
    shown = [section for section in sections if section.blocks]
    top = {"title": title, "subtitle": subtitle, "contents": contents, "notices": notices}
    write_text(path, template.render(sections=shown, **top))
