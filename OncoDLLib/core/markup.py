"""HTML and SVG built as elements, so that text is always escaped."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element

Content = Element | str


def tag(name: str, *children: Content, **attributes: object) -> Element:
    """An attribute's underscores become hyphens, and class_ is class."""
    element = Element(name, {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()})
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + child
        else:
            element.text = (element.text or "") + child
    return element


def table(headings: Iterable[Content], rows: Iterable[Iterable[Content]]) -> Element:
    head = tag("thead", tag("tr", *(tag("th", heading) for heading in headings)))
    return tag("table", head, tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows)))


def text_table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """For a terminal."""
    lines = [list(headings), *map(list, rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
