"""An HTML page built from plain text, tables and figures. Whatever it is given stays text."""

import base64
import io
import warnings
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

from critter.robot.storage.files import write_atomically

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Page:
    def __init__(self, title: str, subtitle: str) -> None:
        self._title = title
        self._head = [f"<h1>{escape(title)}</h1><p>{escape(subtitle)}</p>"]
        self._sections: list[list[str]] = []

    def warning(self, text: str) -> None:
        self._head.append(f'<p class="warning">{escape(text)}</p>')

    def headline(self, figures: Mapping[str, str]) -> None:
        tiles = "".join(f"<div><b>{escape(value)}</b>{escape(label)}</div>" for label, value in figures.items())
        self._head.append(f'<div class="figures">{tiles}</div>')

    def section(self, heading: str, *paragraphs: str) -> None:
        self._sections.append([f"<h2>{escape(heading)}</h2>", *(f"<p>{escape(text)}</p>" for text in paragraphs)])

    def figure(self, figure: Figure, description: str) -> None:
        svg = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):  # about glyphs that the browser's fonts will have
            figure.savefig(svg, format="svg", metadata={"Date": None})
        self.image(svg.getvalue(), "image/svg+xml", description)

    def image(self, data: bytes, kind: str, description: str) -> None:
        source = f"data:{kind};base64,{base64.b64encode(data).decode()}"
        self._sections[-1].append(f'<img alt="{escape(description)}" src="{source}">')

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]], folded: str = "") -> None:
        def line(tag: str, cells: Sequence[object]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell_text(cell))}</{tag}>" for cell in cells) + "</tr>"

        table = "<table>" + line("th", header) + "".join(line("td", row) for row in rows) + "</table>"
        self._sections[-1].append(f"<details><summary>{escape(folded)}</summary>{table}</details>" if folded else table)

    def write(self, path: Path) -> None:
        style = (Path(__file__).parent / "style.css").read_text()
        body = "\n".join([*self._head, *("<section>" + "\n".join(parts) + "</section>" for parts in self._sections)])
        html = (
            '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
            f"<title>{escape(self._title)}</title><style>{style}</style><main>{body}</main></html>\n"
        )
        write_atomically(path, html.encode(errors="replace"))


def cell_text(value: object) -> str:
    if value is None or value != value:
        return "\N{EN DASH}"
    return f"{value:.3f}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)
