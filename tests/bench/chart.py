"""Draws the workloads that have a peer as SVG: bars of wall time and of memory."""

from collections.abc import Callable, Iterator
from html import escape

from . import report
from .measure import Cost
from .report import Result

WIDTH, ROW, BAR, LONGEST_BAR = 860, 22, 16, 220
LABELS_END, PANELS = 210, (220, 545)
COLOURS = {"Inlet": "#1f6feb", "the peer": "#d1862c", "the limit": "#8c959f"}


def draw(results: list[Result]) -> str:
    parts = [
        _text(x, ROW, title, bold=True)
        for x, title in zip(PANELS, ("Wall time", "Peak memory"), strict=True)
    ]
    y = ROW
    for result in results:
        if result.peer is None:
            continue
        costs = {"Inlet": result.inlet, "the peer": result.peer, "the limit": result.limit}
        y += ROW + ROW // 2
        parts.append(
            _text(LABELS_END, y, result.workload.title().replace("`", ""), "end", bold=True)
        )
        parts += (
            _text(LABELS_END, y + ROW * row, name, "end") for row, name in enumerate(costs, 1)
        )
        parts += _bars(PANELS[0], y, costs, lambda cost: cost.wall_seconds, report.seconds)
        del costs["the limit"]
        parts += _bars(PANELS[1], y, costs, lambda cost: cost.peak_bytes, report.megabytes)
        y += 3 * ROW
    size = f'width="{WIDTH}" height="{y + ROW}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


def _bars(
    x: int,
    y: int,
    costs: dict[str, Cost],
    value: Callable[[Cost], float],
    show: Callable[[float], str],
) -> Iterator[str]:
    """Each group has its own scale, from zero."""
    largest = max(map(value, costs.values()))
    for row, (name, cost) in enumerate(costs.items(), 1):
        width, line = value(cost) / largest * LONGEST_BAR, y + ROW * row
        box = f'x="{x}" y="{line - BAR + 3}" width="{width:.1f}" height="{BAR}"'
        yield f'<rect {box} fill="{COLOURS[name]}"/>'
        yield _text(round(x + width) + 6, line, show(value(cost)))


def _text(x: int, y: int, text: str, anchor: str = "start", bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}"{weight}>{escape(text)}</text>'
