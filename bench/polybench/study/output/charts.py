"""The page's charts, as inline SVG."""

import io
import math
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from study.output import wording
from study.records import Limits, Mode
from study.summary import BEST_PEER, Column, Summary, gflops

_PEER_COLOURS = ("#0072b2", "#009e73", "#cc79a7", "#56b4e9", "#8c6d31", "#6a51a3", "#7f9a00", "#1b4f4f")
_POLYGEN_COLOURS = ("#d55e00", "#e69f00", "#a11d21")
_MARKERS = "os^vDP<>h*"
_GREY = "#666666"
_WIDTH = 9.5  # inches

# Text stays text, so that it can be searched and a `$` in it is not mathematics.
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
}


class Charts:
    """A tool has the same colour and marker in all of them."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._looks = {BEST_PEER: (_GREY, "|"), summary.survey.settings.baseline: (_GREY, ".")}
        for is_polygen, colours in ((False, _PEER_COLOURS), (True, _POLYGEN_COLOURS)):
            tools = dict.fromkeys(c.tool for c in summary.columns if c.is_polygen == is_polygen)
            for index, tool in enumerate(tool for tool in tools if tool not in self._looks):
                self._looks[tool] = colours[index % len(colours)], _MARKERS[(index + 1 - is_polygen) % len(_MARKERS)]

    @mpl.rc_context(_STYLE)
    def means(self, mode: Mode) -> Markup:
        """Bars for each group's geometric mean, which grow from 1."""
        summary = self._summary
        columns, groups = summary.modes()[mode], summary.groups()
        axes = _axes(3.4)
        width = 0.82 / len(columns)
        for index, column in enumerate(columns):
            means = np.array([summary.geomean(column, group) for group in groups])
            places = np.arange(len(groups)) + (index - (len(columns) - 1) / 2) * width
            bars = axes.bar(places, means - 1, width, bottom=1, color=self._looks[column.tool][0], label=column.tool)
            axes.bar_label(bars, [wording.digits(mean, 2) for mean in means], fontsize=6.5, rotation=90, padding=2)
        axes.set_xticks(range(len(groups)), [f"{group.name}\n({len(group.kernels)})" for group in groups])
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set_ylabel(self._speedup_label())
        axes.use_sticky_edges = False
        _logarithmic(axes, "y")
        axes.margins(x=0.02, y=0.12)
        return _svg(axes, f"means-{mode}", axes.get_legend_handles_labels()[0])

    @mpl.rc_context(_STYLE)
    def kernels(self, mode: Mode) -> Markup:
        """A row for each kernel, with a mark for each tool."""
        summary = self._summary
        columns = [column for column in summary.modes()[mode] if column.tool != BEST_PEER]
        axes = _axes(1.2 + 0.24 * len(summary.rated))
        handles: list[Line2D] = []
        for index, column in enumerate(columns):
            colour, marker = self._looks[column.tool]
            speedups = np.array(summary.speedups(column, summary.rated))
            rows = np.arange(len(speedups)) + 0.5 * (index - (len(columns) - 1) / 2) / len(columns)
            results = [column.result(kernel) for kernel in summary.rated]
            failed = np.array([not result or result.status != "ok" for result in results])
            handles += axes.plot(speedups[~failed], rows[~failed], marker, color=colour, ms=5, label=column.tool)
            axes.plot(speedups[failed], rows[failed], "x", color=colour, ms=7, mew=1.6)
        if any(map(summary.failures, columns)):
            handles.append(Line2D([], [], marker="x", color="black", linestyle="", label="failed, counted as 1"))
        for row in range(0, len(summary.rated), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f3f3f3", zorder=0, linewidth=0)
        axes.set_yticks(range(len(summary.rated)), [kernel.name for kernel in summary.rated])
        axes.set_ylim(len(summary.rated) - 0.5, -0.5)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_xlabel(self._speedup_label())
        _logarithmic(axes, "x")
        return _svg(axes, f"kernels-{mode}", handles)

    @mpl.rc_context(_STYLE)
    def roofline(self, mode: Mode, limits: Limits) -> Markup:
        """Each kernel is a vertical line through its tools' rates."""
        summary = self._summary
        kernels = sorted(summary.on_roofline(), key=lambda kernel: kernel.intensity)
        columns = [Column(summary.survey.settings.baseline, "sequential", (summary.survey.variants[0],))]
        columns += [column for column in summary.modes().get(mode, []) if column.tool != BEST_PEER]
        axes = _axes(5.6)
        intensities = [kernel.intensity for kernel in kernels]
        ridge = limits.peak_gflops / limits.read_gbytes
        low, high = min(*intensities, ridge) / 2, max(*intensities, ridge) * 2
        roof = f"{limits.read_gbytes:.0f} GB/s reading, {limits.peak_gflops:.0f} GFlop/s peak"
        handles = axes.plot(
            [low, ridge, high], [low * limits.read_gbytes, *[limits.peak_gflops] * 2], color="black", label=roof
        )
        for column in columns:
            colour, marker = self._looks[column.tool]
            rates = [gflops(kernel, column.seconds(kernel)) or math.nan for kernel in kernels]
            handles += axes.plot(intensities, rates, marker, color=colour, ms=5, label=column.tool)
        # Kernels of like intensity would hide each other's names, so the names stand evenly along the top.
        for index, kernel in enumerate(kernels):
            axes.axvline(kernel.intensity, color="#dddddd", linewidth=0.6, zorder=0)
            axes.annotate(
                kernel.name,
                (kernel.intensity, 1),
                ((index + 0.5) / len(kernels), 1.1),
                xycoords=("data", "axes fraction"),
                textcoords="axes fraction",
                rotation=90,
                ha="center",
                va="bottom",
                fontsize=8,
                arrowprops={"arrowstyle": "-", "color": "#bbbbbb", "lw": 0.6, "relpos": (0.5, 0), "shrinkB": 0},
            )
        axes.set(xlabel="operations for each byte of the arrays", ylabel="GFlop/s", xlim=(low, high))
        _logarithmic(axes, "x", grid=False)
        _logarithmic(axes, "y")
        return _svg(axes, f"roofline-{mode}", handles)

    def _speedup_label(self) -> str:
        return f"speed-up over {self._summary.survey.settings.baseline}"


def _axes(height: float) -> Axes:
    return Figure((_WIDTH, height), layout="constrained").subplots()


def _logarithmic(axes: Axes, name: str, *, grid: bool = True) -> None:
    axes.set(**{f"{name}scale": "log"})
    axis = axes.xaxis if name == "x" else axes.yaxis
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 3000 else (1,), numticks=30))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())
    axis.grid(grid)


def _svg(axes: Axes, name: str, legend: Sequence[mpl.artist.Artist]) -> Markup:
    """The name keeps the ids of different charts on one page apart."""
    figure = axes.get_figure(root=True)
    assert figure
    figure.legend(handles=legend, loc="outside lower center", ncols=min(len(legend), 5))
    text = io.StringIO()
    with mpl.rc_context({"svg.hashsalt": name}):
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])
