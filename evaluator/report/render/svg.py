"""Draws a figure as SVG or PDF, with Matplotlib."""

import functools
import io
import re
import textwrap
import threading
import warnings
from typing import Any

import matplotlib
import matplotlib.figure
import msgspec
import numpy as np
from matplotlib import dates, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis as DrawnAxis
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.transforms import ScaledTranslation

from data_container.support.arrays import Floats
from evaluator.report.document import Axis, Document, Figure
from evaluator.report.text import one_line

_INK, _FAINT, _GRID = "#1c2430", "#8a93a1", "#e6e9ee"
_PALETTE = {
    "#0072b2": "#4aa8e8",
    "#d55e00": "#f0803c",
    "#009e73": "#2fc49a",
    "#cc79a7": "#dd92bc",
    "#e69f00": "#f2b733",
    "#56b4e9": "#a5dbf9",
    "#5d3a9b": "#a98be0",
    "#3b3b3b": "#d9d9d9",
}
"""Okabe and Ito's colours, with purple for their yellow, each with its tint for a dark page."""
_DARK = _PALETTE | {_INK: "#dfe4ec", _GRID: "#2a313c"}
_MARKERS, _DASHES = "osD^vPX*", ("-", "--", "-.", ":")
_RINGS: Any = {"markersize": 12, "markerfacecolor": "none", "linewidth": 1.1, "zorder": 1}
_DATES = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
_FIRST_DATES = ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S"]
_YEARS = ["", "%Y", "%Y", "%d %b %Y", "%d %b %Y", "%d %b %Y"]
_LINE = 0.19
"""Inches by which a figure grows for each line of text."""
_MS_A_DAY = 86_400_000
_STYLE: Any = {
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "svg.hashsalt": "replaybench",
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.labelpad": 7,
    "axes.axisbelow": True,
    "axes.edgecolor": _FAINT,
    "grid.color": _GRID,
    "lines.linewidth": 1.6,
    "lines.markersize": 6,
    "legend.frameon": False,
    "timezone": "UTC",
    **dict.fromkeys(["xtick.color", "ytick.color"], _FAINT),
    **dict.fromkeys(["text.color", "axes.labelcolor"], _INK),
    **dict.fromkeys(["xtick.labelcolor", "ytick.labelcolor"], _INK),
}
_drawing = threading.Lock()


def to_svg(figure: Figure, document: Document) -> str:
    """A file of its own, in print colours, which carries its title and the document's context."""
    headings = [figure.title, document.context]
    return _draw(figure, _looks(figure, document), figure.wide, headings).decode()


def to_pdf(figure: Figure, document: Document) -> bytes:
    """A file for LaTeX, which puts the title in a caption."""
    return _draw(figure, _looks(figure, document), figure.wide, [], "pdf")


def inline_svg(figure: Figure, document: Document, wide: bool) -> str:
    """An element for a page, which follows the page between light and dark."""
    return _inline(msgspec.json.encode(figure), _looks(figure, document), wide)


def _looks(figure: Figure, document: Document) -> tuple[int, ...]:
    """For each series, the number of its colour, marker and dashes."""
    numbers = {label: number for number, label in enumerate(document.legend())}
    return tuple(numbers.get(each.label, 0) for each in figure.series)


@functools.lru_cache(maxsize=128)
def _inline(encoded: bytes, looks: tuple[int, ...], wide: bool) -> str:
    svg = _draw(msgspec.json.decode(encoded, type=Figure), looks, wide, []).decode()
    return re.sub(
        rf"(fill|stroke): ({'|'.join(_DARK)})",
        lambda found: f"{found[1]}: light-dark({found[2]}, {_DARK[found[2]]})",
        svg[svg.index("<svg") :],
    )


def _draw(
    figure: Figure, looks: tuple[int, ...], wide: bool, headings: list[str], form: str = "svg"
) -> bytes:
    width, letters = (9.6, 120) if wide else (4.7, 58)
    names = [
        _wrap(each.label, 34 if wide else 56) for each in figure.series if each.x and each.label
    ]
    rows = [_wrap(name, 24) for name in figure.y.categories]
    title = "\n".join(_wrap(each, letters) for each in headings if each)
    columns = 1 if wide else max(letters // (max(map(len, names), default=0) + 6), 1)
    legend = _LINE * -(-sum(map(_lines, names)) // columns)
    height = len(rows) * (0.14 + _LINE * max(map(_lines, rows))) if rows else 2.7 if wide else 2.0
    height = max(height, 1.15 * legend) if wide else max(height, 0.8) + legend
    size = width, height + 0.7 + _LINE * len(title.splitlines())

    with _drawing, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The reader's fonts draw the text, so glyphs that are missing here do not matter.
        warnings.simplefilter("ignore", UserWarning)
        paper = "white" if title else "none"
        canvas = matplotlib.figure.Figure(size, facecolor=paper, layout="constrained")
        axes = canvas.add_subplot(facecolor="none")
        handles = _plot(axes, figure, looks)
        _set_axis(axes, axes.xaxis, figure.x, [_wrap(name, 14) for name in figure.x.categories])
        _set_axis(axes, axes.yaxis, figure.y, rows)
        axes.grid(axis="x" if rows else "y")
        if rows:
            axes.set_ylim(len(rows) - 0.5, -0.5)
        if names:
            place: Any = "outside right center" if wide else "outside lower center"
            canvas.legend(handles, names, loc=place, ncols=columns, columnspacing=1.2)
        if title:
            canvas.suptitle(title, x=0.015, horizontalalignment="left", fontsize="medium")
        drawn = io.BytesIO()
        unsigned = dict.fromkeys(
            ["CreationDate"] if form == "pdf" else ["Creator", "Date", "Format", "Type"]
        )
        canvas.savefig(drawn, format=form, metadata=unsigned)
    return drawn.getvalue()


def _plot(axes: Axes, figure: Figure, looks: tuple[int, ...]) -> list[Any]:
    """Draws the series, and returns the legend's entry for each that has a label."""
    bars = [each for each in figure.series if each.style == "bars"]
    handles, colours = [], list(_PALETTE)
    for each, look in zip(figure.series, looks, strict=True):
        if not each.x:
            continue
        # When the colours come round again, they do so with other markers and dashes.
        lap, place = divmod(look, len(colours))
        colour = _INK if figure.y.categories and not each.label else colours[place]
        colour, number = _FAINT if each.muted else colour, place + lap
        x, y = np.array(each.x, float), np.array(each.y, float)
        x /= _MS_A_DAY if figure.x.scale == "time" else 1
        low, high = (
            np.array([pair or (None, None) for pair in each.intervals], float).reshape(-1, 2).T
        )
        marker = _MARKERS[number % len(_MARKERS)]
        handle: Any
        if each.style == "bars":
            share = min(0.78 / len(bars), 0.5)
            x += (bars.index(each) - (len(bars) - 1) / 2) * share
            handle = axes.bar(x, y, share * 0.92, color=colour)
        elif each.style == "points" and each.muted:
            handle = _crowd(axes, x, y)
        elif each.style == "points":
            (handle,) = axes.plot(x, y, marker, color=colour, zorder=3)
        elif each.style == "front":
            (handle,) = axes.step(x, y, "--o", where="post", color=colour, **_RINGS)
        else:
            dashes, marker = _DASHES[number % len(_DASHES)], marker if len(x) <= 16 else ""
            (handle,) = axes.plot(x, y, dashes + marker, color=colour, markersize=3.5)
        if each.intervals and each.style == "line" and len(figure.series) == 1:
            axes.fill_between(x, low, high, color=colour, alpha=0.16, linewidth=0)
        elif each.intervals and figure.y.categories:
            axes.hlines(y, low, high, colour)
        elif each.intervals:
            ink = _INK if each.style == "bars" else colour
            whiskers = axes.vlines(x, low, high, ink, linewidth=1.1)
            if each.style == "line":
                _step_aside(axes, [handle, whiskers], figure.series.index(each), len(figure.series))
        if each.label:
            handles.append(handle)
    return handles


def _step_aside(axes: Axes, artists: list[Artist], place: int, count: int) -> None:
    """Shifts a line sideways, so that intervals at the same x do not hide each other."""
    inches = (place - (count - 1) / 2) * min(0.04, 0.16 / count)
    aside = axes.transData + ScaledTranslation(inches, 0, axes.figure.dpi_scale_trans)
    for artist in artists:
        artist.set_transform(aside)


def _crowd(axes: Axes, x: Floats, y: Floats) -> Line2D:
    """Draws many dots as one path, since a browser is slow over a thousand elements."""
    dots = Path(np.repeat(np.c_[x, y], 2, axis=0), [Path.MOVETO, Path.LINETO] * len(x))
    dots.should_simplify = False
    # add_patch would find the limits by solving each stroke as a curve.
    axes.add_artist(
        PathPatch(dots, fill=False, color=_FAINT, linewidth=3.5, capstyle="round", snap=False)
    )
    axes.update_datalim(dots.vertices)
    return Line2D([], [], color=_FAINT, marker=".", linestyle="")


def _set_axis(axes: Axes, drawn: DrawnAxis, axis: Axis, categories: list[str]) -> None:
    is_x = drawn is axes.xaxis
    drawn.set_label_text(one_line(axis.label) if is_x else _wrap(axis.label, 30))
    if axis.reference is not None:
        (axes.axvline if is_x else axes.axhline)(axis.reference, color=_FAINT, linewidth=1)
    if categories:
        drawn.set_ticks(range(len(categories)), categories)
    elif axis.scale == "time":
        locator = dates.AutoDateLocator(minticks=3, maxticks=6)
        drawn.set_major_locator(locator)
        drawn.set_major_formatter(
            dates.ConciseDateFormatter(locator, None, _DATES, _YEARS, _FIRST_DATES)
        )
    else:
        if axis.scale == "log" and drawn.get_data_interval()[1] > 0:
            (axes.set_xscale if is_x else axes.set_yscale)("log")
            low, high = drawn.get_view_interval()
            drawn.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
            drawn.set_minor_locator(ticker.NullLocator())
        else:
            drawn.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
        if axis.ticks:
            drawn.set_major_locator(ticker.FixedLocator(axis.ticks))
        small = axis.scale == "linear" and np.abs(drawn.get_view_interval()).max() < 1e3
        drawn.set_major_formatter(
            ticker.ScalarFormatter(False) if small else ticker.FuncFormatter(_tick)
        )
    if axis.from_zero:
        highest = max(drawn.get_data_interval()[1], axis.reference or 0)
        (axes.set_xlim if is_x else axes.set_ylim)(0, highest * 1.05 if highest > 0 else 1)


def _tick(value: float, _place: int) -> str:
    size, suffix = (1e6, "M") if abs(value) >= 1e6 else (1e3, "k") if abs(value) >= 1e3 else (1, "")
    return f"{round(value / size, 10):zg}{suffix}".replace("-", "−")


def _wrap(text: str, letters: int) -> str:
    return textwrap.fill(one_line(text), letters)


def _lines(text: str) -> int:
    return text.count("\n") + 1
