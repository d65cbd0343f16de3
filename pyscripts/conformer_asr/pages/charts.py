"""Charts as inline SVG. Importing a plotting library would take longer than a whole report does."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from itertools import cycle

import numpy as np

from conformer_asr.pages.page import Markup

Point = tuple[float, float]

_HISTOGRAM_WIDTH, _HISTOGRAM_HEIGHT, _HISTOGRAM_BINS = 600, 80, 40
_PLOT_WIDTH, _PLOT_HEIGHT, _LEGEND_LINE = 310, 170, 16
_MOST_POINTS, _MOST_DOTS = 400, 40
_PENS = (("#1f66ad", "none"), ("#c8551b", "6 3"), ("#2b8560", "2 3"), ("#8352a8", "8 3 2 3"))
_CELL_WIDTH = 110


def histogram(values: np.ndarray, top: float, unit: str) -> str:
    """The last bar also holds the values above `top`."""
    width, height = _HISTOGRAM_WIDTH, _HISTOGRAM_HEIGHT
    counts, edges = np.histogram(np.minimum(values, top), _HISTOGRAM_BINS, (0, top))
    step = width / _HISTOGRAM_BINS
    parts = [
        f'<rect x="{index * step:g}" y="{height - tall:.1f}" width="{step - 1:g}" height="{tall:.1f}">'
        f"<title>from {edges[index]:.2f} {unit}: {count}</title></rect>"
        for index, (count, tall) in enumerate(zip(counts, height * counts / counts.max(), strict=True))
    ]
    parts += [_text(share * width, height + 14, f"{share * top:g} {unit}") for share in (0, 0.25, 0.5, 0.75, 1)]
    return _svg(-20, 0, width + 40, height + 20, parts)


def bar(share: float) -> Markup:
    """For a table's cell."""
    return _svg(0, 0, _CELL_WIDTH, 10, [f'<rect width="{share * _CELL_WIDTH:.1f}" height="10" rx="2"/>'])


def whisker(low: float, middle: float, high: float) -> Markup:
    """A value and its interval, as shares of a table's cell."""
    left, centre, right = (f"{share * _CELL_WIDTH:.1f}" for share in (low, middle, high))
    parts = [
        f'<path d="M0 0V10M0 5H{_CELL_WIDTH}" stroke="#dde3ea"/>',
        f'<path d="M{left} 5H{right}" stroke="#8db4da" stroke-width="4"/>',
        f'<circle cx="{centre}" cy="5" r="3.5" fill="#1f66ad"/>',
    ]
    return _svg(-4, 0, _CELL_WIDTH + 8, 10, parts)


def line_chart(
    lines: Mapping[str, Sequence[Point]], x_name: str, *, logarithmic: bool = False, ringed: Sequence[Point] = ()
) -> str:
    """There is at least one point. With `logarithmic`, all lie above 0."""
    width, height = _PLOT_WIDTH, _PLOT_HEIGHT
    xs, ys = zip(*(point for points in lines.values() for point in points), strict=True)
    x_ticks, y_ticks = _ticks(min(xs), max(xs)), (_log_ticks if logarithmic else _ticks)(min(ys), max(ys))
    scale = math.log if logarithmic else float

    def across(x: float) -> float:
        return round(width * (x - x_ticks[0]) / (x_ticks[-1] - x_ticks[0]), 1)

    def down(y: float) -> float:
        return round(height * (scale(y_ticks[-1]) - scale(y)) / (scale(y_ticks[-1]) - scale(y_ticks[0])), 1)

    parts = [f'<path d="M0 {down(y)}H{width}" stroke="#e3e8ee"/>' for y in y_ticks]
    parts += [_text(-6, down(y) + 4, f"{y:g}", "end") for y in y_ticks]
    parts += [_text(across(x), height + 17, f"{x / 1000:g}k" if x_ticks[-1] > 9999 else f"{x:g}") for x in x_ticks]
    parts.append(_text(width / 2, height + 34, x_name))
    for number, ((name, points), (colour, dashes)) in enumerate(zip(lines.items(), cycle(_PENS))):
        pen = f'fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"'
        kept = [*points[: -1 : 1 + len(points) // _MOST_POINTS], points[-1]]
        parts.append(f'<polyline {pen} points="{" ".join(f"{across(x)},{down(y)}" for x, y in kept)}"/>')
        parts += [
            f'<circle cx="{across(x)}" cy="{down(y)}" r="2.5" fill="{colour}"><title>{x:g}: {y:.4g}</title></circle>'
            for x, y in (points if len(points) <= _MOST_DOTS else [])
        ]
        level = height + 48 + number * _LEGEND_LINE
        parts += [f'<path {pen} d="M0 {level}h24"/>', _text(30, level + 4, name, "start")]
    parts += [f'<circle cx="{across(x)}" cy="{down(y)}" r="7" fill="none" stroke="#1d2733"/>' for x, y in ringed]
    return _svg(-42, -10, width + 60, height + 54 + len(lines) * _LEGEND_LINE, parts)


def _ticks(low: float, high: float) -> list[float]:
    """Round values that reach from `low` to `high`."""
    high = high if high > low else low + 1
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(power * factor for factor in (1, 2, 5, 10) if 6.001 * power * factor >= high - low)
    return [step * count for count in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]


def _log_ticks(low: float, high: float) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 2)
    ticks = [factor * 10.0**power for power in powers for factor in ((1, 2, 5) if len(powers) < 6 else (1,))]
    return ticks[max(0, sum(tick <= low for tick in ticks) - 1) : sum(tick <= high for tick in ticks) + 1]


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(text)}</text>'


def _svg(left: int, top: int, width: int, height: int, parts: Sequence[str]) -> Markup:
    return Markup(f'<svg role="img" viewBox="{left} {top} {width} {height}" width="{width}">{"".join(parts)}</svg>')
