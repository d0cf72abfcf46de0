"""This module draws the report's charts as SVG. No text of the user's goes into them."""

import io
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import matplotlib as mpl
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter
from numpy.typing import NDArray

WIDE, NARROW = (
    (9.2, 2.9),
    (4.1, 2.9),
)  # These are inches. A phone gets a narrow chart, so that it can be read.
Unit = Literal["share", "number", "time"]

# The page's style sheet has the same colours, for the legends.
_LINES: dict[str, dict[str, Any]] = {
    "ours": {"color": "#1f5fbf", "linewidth": 2.1, "zorder": 4},
    "theirs": {"color": "#c2661a", "linewidth": 1.6, "linestyle": (0, (4, 1.6)), "zorder": 3},
    "late": {"color": "#7d9fd4", "linewidth": 1.6, "linestyle": (0, (1, 1)), "zorder": 3},
    "ideal": {"color": "#8a93a0", "linewidth": 1, "linestyle": (0, (2, 2)), "zorder": 2},
}
# These are for ticks of years, months, days, hours, minutes and seconds, and then for round ones.
_DATES = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"]
_DATES_AT_ZERO = ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"]
_STYLE: dict[Any, Any] = {
    **{"svg.fonttype": "none", "svg.hashsalt": "awoe", "font.size": 9.5, "timezone": "UTC"},
    **{f"axes.spines.{side}": False for side in ("top", "right", "left")},
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), "#566070"),
    **{"axes.edgecolor": "#c5ccd6", "xtick.color": "#c5ccd6", "ytick.left": False},
    **{"axes.grid": True, "axes.grid.axis": "y", "grid.color": "#e7eaef", "axes.axisbelow": True},
}


class ChartLine(NamedTuple):
    role: str
    name: str  # The page's legend shows it.
    x: NDArray[Any]
    y: NDArray[Any]


class Chart(NamedTuple):
    lines: Sequence[ChartLine]
    x: tuple[str, Unit]
    y: tuple[str, Unit]
    bands: Sequence[tuple[Any, Any]] = ()
    has_dots: bool = True

    def svg(self, size: tuple[float, float] = NARROW) -> Markup:
        with mpl.rc_context(_STYLE):
            figure = Figure(figsize=size, layout="constrained")
            self._draw(figure.subplots(), ticks=round(size[0]) + 1)
            metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(text := io.StringIO(), format="svg", metadata=metadata, transparent=True)
        content = text.getvalue().partition("<svg")[2].partition(">")[2]
        start = Markup('<svg viewBox="0 0 {:g} {:g}" role="img" aria-label="{} by {}">')
        return start.format(72 * size[0], 72 * size[1], self.y[0], self.x[0] or "time") + Markup(content)

    def _draw(self, axes: Axes, ticks: int) -> None:
        for role, _, x, y in self.lines:
            axes.plot(x, y, marker="o" * (self.has_dots and role != "ideal"), markersize=3.2, **_LINES[role])
        for start, end in self.bands:
            axes.axvspan(start, end, color="#c0392b", alpha=0.1, linewidth=0.8)
        axes.margins(x=0.02, y=0.08)
        _label(axes.xaxis, *self.x, ticks)
        _label(axes.yaxis, *self.y, ticks=7)


def _label(axis: Axis, name: str, unit: Unit, ticks: int) -> None:
    axis.set_label_text(name)
    if unit == "time":
        locator = AutoDateLocator(minticks=2, maxticks=ticks + 1)  # type: ignore[no-untyped-call]
        formatter = ConciseDateFormatter(  # type: ignore[no-untyped-call]
            locator, formats=_DATES, zero_formats=_DATES_AT_ZERO, show_offset=False
        )
        axis.set_major_locator(locator)
        axis.set_major_formatter(formatter)
        return
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    if unit == "share":
        low, high = axis.get_data_interval()
        axis.set_major_formatter(PercentFormatter(1, decimals=0 if high - low > 0.05 else None))
    elif np.abs(axis.get_data_interval()).max() >= 10_000:
        axis.set_major_formatter(EngFormatter(sep=""))
