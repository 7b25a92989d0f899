"""A report as one HTML file that loads nothing else."""

from __future__ import annotations

from jinja2 import Environment, PackageLoader, StrictUndefined

from tuiprof.report.document import charts
from tuiprof.report.document.parts import Document, spans


def to_html(document: Document) -> str:
    templates = Environment(
        loader=PackageLoader("tuiprof.report.document"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: round(value, 2) if isinstance(value, float) else value,
    )
    templates.globals |= {"spans": spans, "frame": charts}
    return templates.get_template("report.html").render(document=document)
