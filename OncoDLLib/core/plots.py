"""Plots as SVG, which panels and reports both show. Slicer has no matplotlib."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import ArrayLike

from OncoDLLib.core.markup import tag
from OncoDLLib.core.structure import Colour

BLUE, ORANGE, GREEN, RED, GREY = (31, 105, 200), (225, 130, 20), (40, 150, 80), (205, 50, 60), (130, 135, 140)
PANEL_SIZE = (340, 220)
_LEFT, _RIGHT, _TOP, _BOTTOM, _KEY_ROW, _KEY_WIDTH = 44, 12, 10, 36, 15, 108


@dataclass(frozen=True)
class Trace:
    name: str  # in the key, unless it is empty
    x: ArrayLike
    y: ArrayLike
    colour: Colour = BLUE
    style: Literal["line", "bold", "dashed", "dots", "area"] = "line"  # an area's points go all the way round


def plot(
    traces: Sequence[Trace],
    x_title: str,
    y_title: str,
    *,
    x_range: tuple[float, float],
    y_range: tuple[float, float],
    size: tuple[int, int] = PANEL_SIZE,
) -> Element:
    width, height = size
    (x_low, x_high), (y_low, y_high) = x_range, y_range

    def across(x: ArrayLike) -> np.ndarray:
        return np.interp(x, x_range, (_LEFT, width - _RIGHT)).round(1)  # type: ignore[arg-type]

    def down(y: ArrayLike) -> np.ndarray:
        return np.interp(y, y_range, (height - _BOTTOM, _TOP)).round(1)  # type: ignore[arg-type]

    parts = []
    for x in ticks(x_low, x_high):
        parts += [_shape(across([x, x]), down(y_range), (225, 228, 232)), _text(f"{x:g}", across(x), height - 22)]
    for y in ticks(y_low, y_high):
        parts += [
            _shape(across(x_range), down([y, y]), (225, 228, 232)),
            _text(f"{y:g}", _LEFT - 4, down(y) + 4, "end"),
        ]
    parts += [_text(x_title, (width + _LEFT - _RIGHT) / 2, height - 6), _text(y_title, 0, 0)]
    parts[-1].set("transform", f"translate(13 {(height + _TOP - _BOTTOM) / 2}) rotate(-90)")
    parts += [_shape(across(one.x), down(one.y), one.colour, one.style) for one in traces]

    named, columns = [one for one in traces if one.name], max((width - 10) // _KEY_WIDTH, 1)
    columns = min(columns, max(int((width - 10) // (26 + 6 * max((len(one.name) for one in named), default=0))), 1))
    for index, one in enumerate(named):
        x, y = 10 + index % columns * (width - 10) // columns, height + 10 + index // columns * _KEY_ROW
        style = "bold" if one.style == "area" else one.style
        parts += [
            _shape(np.array([x, x + 14]), np.array([y, y]) - 4, one.colour, style),
            _text(one.name, x + 19, y, "start"),
        ]
    return drawing(parts, width, height + -(-len(named) // columns) * _KEY_ROW + 2)


def bars(estimates: Mapping[str, Sequence[float]], unit: str, most: float, width: int = PANEL_SIZE[0]) -> Element:
    """Each has its value, and the low and high of its interval."""
    parts = []
    for row, (name, found) in enumerate(estimates.items()):
        y, (end, *whisker) = 16 + 24 * row, np.interp(found, (0, most), (86, width - 50)).round(1)
        parts += [
            _text(name, 80, y + 4, "end"),
            tag("rect", x=86, y=y - 8, width=round(end - 86, 1), height=16, fill=rgb(BLUE), fill_opacity=0.6),
            _shape(np.array(whisker), np.array([y, y]), (30, 30, 30)),
            _text(f"{found[0]:.0f} {unit}" if found[0] >= 1 else f"<1 {unit}", whisker[1] + 5, y + 4, "start"),
        ]
    return drawing(parts, width, 8 + 24 * len(estimates))


def forest(
    rows: Mapping[str, tuple[float, float, float, str]], title: str, reference: float, width: int = 700
) -> Element:
    """Each has its value, the low and high of its interval, and their text. The scale ends at 1."""
    lowest = min(np.floor(10 * np.nanmin([reference, *(one for row in rows.values() for one in row[:2])])) / 10, 0.9)
    bottom = 14 + 18 * len(rows)

    def across(x: ArrayLike) -> np.ndarray:
        return np.interp(x, (lowest, 1), (270, width - 150)).round(1)  # type: ignore[arg-type]

    parts = [_text(title, across((lowest + 1) / 2), bottom + 28)]
    for x in ticks(lowest, 1):
        parts += [
            _shape(across([x, x]), np.array([4, bottom]), (225, 228, 232)),
            _text(f"{x:g}", across(x), bottom + 13),
        ]
    parts.append(_shape(across([reference] * 2), np.array([4, bottom]), GREY, "dashed"))
    for index, (name, (value, low, high, text)) in enumerate(rows.items()):
        y = np.array([16 + 18 * index])
        parts += [_text(name, 262, y[0] + 4, "end"), _text(text, width - 140, y[0] + 4, "start")]
        parts += [_shape(across([low, high]), y.repeat(2), BLUE)] if np.isfinite(low) else []
        parts += [_shape(across([value]), y, BLUE, "dots")] if np.isfinite(value) else []
    return drawing(parts, width, bottom + 34)


def colour_bar(colours: Sequence[Colour], low: float, high: float, unit: str, width: int = PANEL_SIZE[0]) -> Element:
    end = width - 16 - 6 * len(unit)
    step = (end - 14) / len(colours)
    parts = [
        tag("rect", x=round(14 + index * step, 1), y=4, width=round(step + 0.6, 1), height=10, fill=rgb(colour))
        for index, colour in enumerate(colours)
    ]
    parts += [_text(f"{x:g}", np.interp(x, (low, high), (14, end)), 27) for x in ticks(low, high)]
    return drawing([*parts, _text(unit, end + 8, 14, "start")], width, 32)


def drawing(parts: Sequence[Element], width: int, height: int) -> Element:
    ground = tag("rect", width=width, height=height, fill="white")
    size = {"width": width, "height": height, "viewBox": f"0 0 {width} {height}"}
    return tag(
        "svg", ground, *parts, xmlns="http://www.w3.org/2000/svg", font_family="sans-serif", font_size=11, **size
    )


def rgb(colour: Colour) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)


def ticks(low: float, high: float) -> Iterator[float]:
    rough = max(high - low, 1e-9) / 6
    step = next(one for one in 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10]) if one >= rough)
    for count in range(int(np.ceil(low / step - 1e-9)), int(high / step + 1e-9) + 1):
        yield round(count * step, 10)


def _shape(x: np.ndarray, y: np.ndarray, colour: Colour, style: str = "line") -> Element:
    if style == "dots":
        dots = (tag("circle", cx=cx, cy=cy, r=3) for cx, cy in zip(x, y, strict=True))
        return tag("g", *dots, fill=rgb(colour), fill_opacity=0.7)
    points = " ".join(f"{px:g},{py:g}" for px, py in zip(x, y, strict=True))
    if style == "area":
        return tag("polygon", points=points, fill=rgb(colour), fill_opacity=0.22)
    dashes = {"stroke_dasharray": "5 3"} if style == "dashed" else {}
    return tag(
        "polyline",
        points=points,
        fill="none",
        stroke=rgb(colour),
        stroke_width=2.6 if style == "bold" else 1.4,
        **dashes,
    )


def _text(text: str, x: object, y: object, anchor: str = "middle") -> Element:
    return tag("text", text, x=x, y=y, text_anchor=anchor, fill="#222")
