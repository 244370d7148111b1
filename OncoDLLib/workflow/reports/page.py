"""The frame of a printable page that loads nothing from anywhere."""

import base64
from collections.abc import Iterable
from datetime import datetime
from xml.etree.ElementTree import Element, tostring

from OncoDLLib import DISCLAIMER, __version__
from OncoDLLib.core.markup import Content, tag

_STYLE = """
body { font: 10pt/1.4 system-ui, sans-serif; color: #1b222b; max-width: 190mm; margin: 8mm auto; padding: 0 3mm; }
h1 { font-size: 16pt; margin: 0; } h3 { font-size: 10.5pt; margin: 3mm 0 1mm; break-after: avoid; }
h2 { font-size: 12pt; color: #1d4f91; border-bottom: 1px solid #b9c6d6; margin: 6mm 0 2mm; break-after: avoid; }
p, ul { margin: 1.5mm 0; overflow-wrap: anywhere; } small { color: #5a6673; }
table { border-collapse: collapse; width: 100%; font-size: 8.5pt; font-variant-numeric: tabular-nums; }
th, td { text-align: left; padding: 0.6mm 1.4mm; border-bottom: 1px solid #e0e5eb; vertical-align: top; }
th { background: #eef2f7; } tr, img, svg { break-inside: avoid; } img, svg { max-width: 100%; height: auto; }
.warning { background: #fff3d6; border-left: 3px solid #d9901a; padding: 1.5mm 3mm; }
.good { color: #19733c; } .fair { color: #9a6200; } .bad { color: #b3202c; font-weight: 700; }
* { print-color-adjust: exact; } @page { size: A4; margin: 12mm; }
"""


def html_page(title: str, parts: Iterable[Content]) -> bytes:
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("title", title),
        tag("style", _STYLE),
    )
    made = tag("small", f"OncoDL {__version__}, {datetime.now():%Y-%m-%d %H:%M}. {DISCLAIMER}")
    body = tag("body", tag("h1", title), tag("p", made), *parts)
    return b"<!doctype html>\n" + tostring(tag("html", head, body, lang="en"), "utf-8", "html")


def picture(png: bytes, description: str) -> Element:
    return tag("img", src=f"data:image/png;base64,{base64.b64encode(png).decode()}", alt=description)


def paragraphs(lines: Iterable[str]) -> list[Element]:
    return [tag("p", line) for line in lines]


def warnings(lines: Iterable[str]) -> list[Element]:
    return [tag("p", line, class_="warning") for line in lines]
