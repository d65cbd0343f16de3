"""An HTML page that needs no other file, runs no script and contacts nobody."""

import base64
from collections.abc import Collection, Iterable, Iterator, Sequence
from html import escape
from pathlib import Path

from conformer_asr.base.outputs import write_lines

_POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 80em; margin: 2em auto; padding: 0 1.2em; color: #1d2733 }
h1 { font-size: 1.7em; margin-bottom: .3em } h2 { margin-top: 1.8em; border-bottom: 2px solid #dde3ea }
h3 { margin: 1.4em 0 .4em } a { color: #1f66ad } h1, h2, td { overflow-wrap: anywhere }
table { border-collapse: collapse } th, td { text-align: left; padding: .25em 1em .25em 0 }
th { color: #566373; font-size: .87em; vertical-align: bottom } td { border-top: 1px solid #e3e8ee }
.number { text-align: right; font-variant-numeric: tabular-nums } td.number { white-space: nowrap }
.note { color: #566373; font-size: .9em }
img { display: block; margin: 2px 0; max-width: 100% } figure { margin: 1em 0 }
svg { max-width: 100%; font-size: 12px; fill: #566373 } rect { fill: #4a86c2 }
"""


class Markup(str):
    """HTML of our own, which a table does not escape."""


def write_page(path: Path, title: str, body: Iterable[str], style: str = "") -> None:
    head = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<style>{_STYLE}{style}</style>",
    ]
    write_lines(path, (line.encode(errors="replace").decode() for line in [*head, *body]))  # a path may not be UTF-8


def table(header: Sequence[str], rows: Iterable[Sequence[object]], numbers: Collection[int] = ()) -> Iterator[str]:
    """The columns in `numbers` are aligned to the right."""

    def line(tag: str, cells: Sequence[object]) -> str:
        texts = (cell if isinstance(cell, Markup) else escape(str(cell)) for cell in cells)
        tagged = (f"<{tag}{' class=number' * (index in numbers)}>{text}</{tag}>" for index, text in enumerate(texts))
        return f"<tr>{''.join(tagged)}</tr>"

    yield f"<table>{line('th', header)}"
    yield from (line("td", row) for row in rows)
    yield "</table>"


def note(text: str) -> str:
    return f"<p class=note>{escape(text)}</p>"


def shortened(text: str, length: int) -> str:
    return text[:length] + "…" * (len(text) > length)


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
