"""Plots, as SVG."""

import io
from collections.abc import Callable, Mapping, Sequence
from statistics import NormalDist

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from numpy.typing import ArrayLike

from earmark_evaluation.report.blocks import Figure
from earmark_metrics.eer import Trials

BONAFIDE_COLOUR, SPOOF_COLOUR = "#0072b2", "#d55e00"
_STYLE: dict = {
    "text.parse_math": False,  # names from users' tables may hold dollar signs
    "svg.hashsalt": "earmark",
    "font.size": 9,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e4e8ed",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_DET_TICKS = (0.0001, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8)
_DET_POINTS = 1000
_LONGEST_NAME = 36
_probit = np.vectorize(NormalDist().inv_cdf)


def plot(
    caption: str, draw: Callable[[Axes], object], x_label: str, y_label: str, height: float = 3.7
) -> Figure:
    with matplotlib.rc_context(_STYLE):
        canvas = Canvas((5.2, height), layout="constrained")
        axes = canvas.subplots()
        draw(axes)
        axes.set(xlabel=x_label, ylabel=y_label)
        if axes.get_legend_handles_labels()[0] and not canvas.legends:
            axes.legend()
        buffer = io.BytesIO()
        canvas.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type")))
    return Figure(caption, buffer.getvalue())


def lines(
    caption: str, series: Mapping[str, tuple[ArrayLike, ArrayLike]], x_label: str, y_label: str
) -> Figure:
    def draw(axes: Axes) -> None:
        for number, (name, (x, y)) in enumerate(series.items()):
            style = ("-", "--", ":")[number // 10 % 3]
            axes.plot(x, np.array(y, dtype=float), style, marker=".", markersize=4, label=name)

    return plot(caption, draw, x_label, y_label)


def ranges(
    caption: str,
    rows: Sequence[str],
    series: Mapping[str, Sequence[tuple[float, float, float] | None]],
    x_label: str,
) -> Figure:
    """A dot and its interval for each row and series, from (value, low, high)."""

    def draw(axes: Axes) -> None:
        dots = []
        for number, own in enumerate(series.values()):
            value, low, high = np.array([one or (np.nan,) * 3 for one in own]).T
            places = np.arange(len(rows)) + 0.7 * ((number + 0.5) / len(series) - 0.5)
            dots += axes.plot(value, places, "osD^v"[number % 5], markersize=4, clip_on=False)
            axes.hlines(places, low, high, dots[-1].get_color(), linewidth=1.2)
        axes.set_yticks(range(len(rows)), [shorten(row) for row in rows])
        axes.set(ylim=(len(rows) - 0.5, -0.5), xlim=(0, min(axes.get_xlim()[1], 100)))
        axes.grid(False, axis="y")
        for row in range(1, len(rows), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f4f6f8", zorder=0, linewidth=0)
        if len(series) > 1:
            names = [shorten(name) for name in series]
            axes.figure.legend(dots, names, loc="outside upper right", ncols=min(len(names), 3))

    def shorten(name: str) -> str:
        return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."

    return plot(caption, draw, x_label, "", 0.8 + len(rows) * (0.16 + 0.06 * len(series)))


def det_curves(curves: Mapping[str, Trials]) -> Figure:
    smallest = min(1 / max(len(t.bonafide), len(t.spoof)) for t in curves.values())
    floor = float(np.clip(smallest / 2, _DET_TICKS[0], 0.005))
    ticks = [tick for tick in _DET_TICKS if tick >= floor]

    def scaled(rates: ArrayLike) -> np.ndarray:
        return _probit(np.clip(rates, floor, 1 - floor))

    def draw(axes: Axes) -> None:
        limits = scaled([floor, 0.9]) + np.array([-0.05, 0])
        axes.plot(limits, limits, color="#b5bdc8", linewidth=0.8)
        for name, trials in curves.items():
            curve, equal = trials.curve, trials.eer().rate
            kept = _thinned(curve.false_alarms, curve.misses)
            points = (scaled(curve.false_alarms[kept]), scaled(curve.misses[kept]))
            (line,) = axes.plot(*points, label=f"{name}: EER {equal:.2%}")
            axes.plot(scaled(equal), scaled(equal), "o", color=line.get_color())
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(scaled(ticks), [f"{100 * tick:g}" for tick in ticks])
        axes.set(xlim=limits, ylim=limits)

    caption = "DET curve. A rate of zero is drawn at the edge."
    return plot(caption, draw, "Genuine flagged as spoof (%)", "Spoofs missed (%)")


def score_distributions(
    trials: Trials, threshold: float | None = None, caption: str = "Score distributions."
) -> Figure:
    def draw(axes: Axes) -> None:
        every = np.concatenate([trials.bonafide, trials.spoof])
        edges = np.histogram_bin_edges(every, int(np.clip(2 * len(every) ** 0.5, 10, 80)))
        classes: Sequence[tuple[str, np.ndarray, str]] = (
            ("bona fide", trials.bonafide, BONAFIDE_COLOUR),
            ("spoof", trials.spoof, SPOOF_COLOUR),
        )
        for name, scores, colour in classes:
            shares = 100 * np.histogram(scores, edges)[0] / len(scores)
            label = f"{name} ({len(scores):,})"
            axes.stairs(shares, edges, fill=True, alpha=0.55, color=colour, label=label)
        if threshold is not None:
            axes.axvline(threshold, color="#1c2430", linestyle="--", label="calibrated threshold")

    return plot(caption, draw, "Score (higher means spoof)", "Share of class (%)")


def _thinned(false_alarms: np.ndarray, misses: np.ndarray) -> np.ndarray:
    """Points of a long curve, evenly spaced along it on logarithmic axes."""
    if len(misses) <= _DET_POINTS:
        return np.arange(len(misses))
    along = np.log(false_alarms + 1e-6) - np.log(misses + 1e-6)
    targets = np.linspace(along[0], along[-1], _DET_POINTS)
    return np.unique(along.searchsorted(targets).clip(max=len(along) - 1))
