"""The figures of the reports, as inline SVG."""

from __future__ import annotations

import io
import textwrap
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from timeboxml.engine.record import FitRecord
from timeboxml.metrics.wording import metric_name, unsigned
from timeboxml.models.names import family_name
from timeboxml.preprocessing.schema.dates import moments_of
from timeboxml.report.page import Record
from timeboxml.report.run import Dependence

BLUE, RED, GREY, LIGHT_GREY = "#1f4e79", "#b3261e", "#8a8f98", "#e2e4e8"
MOST_METHODS, MOST_FAMILIES, LONGEST_LABEL = 7, 9, 32
#: A caption has room for a related feature's long name.
LONGEST_NAME = 100
#: An axis has room for so many characters of levels side by side. More are slanted.
_LONGEST_LEVEL, _LEVEL_CHARACTERS = 24, 40
#: One very poor trial must not flatten all the others.
SHOWN_QUANTILE = 0.1
MOST_MARKED_POINTS, _LATEST_YEAR = 15, 2300
_TIME_LINES = {
    "actual": ("actual", BLUE, "-"),
    "predicted": ("model", RED, "-"),
    "seasonal_naive": ("seasonal-naive forecast", GREY, ":"),
}
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "timeboxml",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
}


def svg(draw: Callable[..., None], *data: Any) -> str:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The browser's fonts have the glyphs that ours lack.
        figure = Figure(figsize=(4.2, 2.9), layout="constrained")
        draw(figure.subplots(), *data)
        buffer = io.StringIO()
        figure.savefig(
            buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    return buffer.getvalue()[buffer.getvalue().index("<svg") :]


def search_figures(record: FitRecord) -> Iterator[tuple[str, str]]:
    if len(record.scored) > 1:
        yield "Score against time", svg(_score_against_time, record)
    if len(generations := [g for g in record.generations if g["best"] is not None]) > 1:
        yield "Fitness by generation", svg(_fitness, generations)
        yield "Methods among the ten best pipelines", svg(_method_shares, generations)


def quality_figures(
    curves: Record, threshold: float | None, where: str
) -> Iterator[tuple[str, str]]:
    if len(curves.get("precision", [[]])[0]) > 1:
        yield f"Precision and recall{where}", svg(_precision_and_recall, curves, threshold)
    if len(set(curves.get("calibration", [[]])[0])) > 1:
        caption = f"Do the probabilities come true{where}?"
        yield caption, svg(_calibration, curves["calibration"])
    if len(curves.get("residuals", [[]])[0]) > 1:
        yield f"Actual against predicted{where}", svg(_actual_by_predicted, curves["residuals"])


def time_figures(curves: Record | None, where: str) -> Iterator[tuple[str, str]]:
    if curves:
        unit = short_label(curves["unit"])
        since, ahead = f"{unit} after the last training row", f"{unit} ahead"
        values = curves["values"]
        if "origin" in curves:
            values, since = (
                {**values, "time": moments_of(curves["origin"] + np.array(values["time"]))},
                "",
            )
        yield f"Actual and predicted over time{where}", svg(_over_time, values, since)
        if len(curves["errors"]["time"]) > 2:  # Two points show no trend.
            yield f"Error by distance ahead{where}", svg(_errors_ahead, curves["errors"], ahead)


def forecast_figures(curves: Sequence[Record], target: str) -> Iterator[tuple[str, str]]:
    """Yield each series' forecast with its interval, after the values that the model keeps."""
    for one in curves:
        times = {key: one[key] for key in ("time", "past_time") if key in one}
        dates = {key: moments_of(own) for key, own in times.items()} if one["is_date"] else {}
        caption = f"Forecast of {short_label(target)}"
        if name := short_label(one["series"]):
            caption += f" for series {name}" if name[0].isdigit() else f" for {name}"
        yield caption, svg(_over_time, {**one, **dates, "measure": short_label(target)}, "")


def _over_time(axes: Any, curves: Record, unit: str) -> None:
    times = curves["time"]
    marker = "." if len(times) <= MOST_MARKED_POINTS else ""
    if "past" in curves:
        label = None if "actual" in curves else "actual"
        axes.plot(curves["past_time"], curves["past"], color=BLUE, label=label)
    for name, (label, colour, style) in _TIME_LINES.items():
        if name in curves:
            axes.plot(times, curves[name], ls=style, marker=marker, color=colour, label=label)
    if "low" in curves:
        band = axes.fill_between if len(times) > 1 else axes.vlines
        band(times, curves["low"], curves["high"], color=RED, alpha=0.15, label="90% interval")
    axes.set(xlabel=unit, ylabel=curves["measure"])
    if np.asarray(times).dtype.kind == "M":
        _with_few_dates(axes.xaxis)
    _with_plain_numbers(axes.yaxis)
    axes.figure.legend(loc="outside lower center", ncols=2, columnspacing=1)


def _errors_ahead(axes: Any, curves: Record, unit: str) -> None:
    _over_time(axes, curves, unit)
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])


def _with_few_dates(axis: Any) -> None:
    locator = AutoDateLocator(minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
    formatter = ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
    axis.set(major_locator=locator, major_formatter=formatter)


def _scatter_by_family(axes: Any, record: FitRecord, xs: Sequence[float]) -> None:
    scores, sign = np.array([score for _, score in record.scored]), unsigned(record.metric, 1)
    names = np.array([family_name(trial.family, trial.settings) for trial, _ in record.scored])
    common = [name for name, _ in Counter(names.tolist()).most_common(MOST_FAMILIES)]
    names = np.where(np.isin(names, common), names, "others")
    for name in dict.fromkeys(names):
        points = np.array(xs)[names == name], sign * scores[names == name]
        axes.scatter(*points, s=14, alpha=0.75, label=short_label(name), linewidths=0)
    axes.step(xs, sign * np.maximum.accumulate(scores), where="post", color="black", lw=1)
    low, high = float(np.quantile(scores, SHOWN_QUANTILE)), scores.max()
    if high > low:
        ends = low - 0.3 * (high - low), high + 0.1 * (high - low)
        axes.set_ylim(sorted(sign * end for end in ends))
    axes.set_ylabel(textwrap.fill(f"validation {metric_name(record.metric)}", LONGEST_LABEL))
    axes.figure.legend(loc="outside lower center", ncols=2, columnspacing=1, handletextpad=0.3)


def _score_against_time(axes: Any, record: FitRecord) -> None:
    if record.budget:
        axes.axvline(record.budget, color=RED, label="deadline")
    axes.axvline(record.seconds, color=GREY, ls=":", label="finished")
    _scatter_by_family(axes, record, [trial.at for trial, _ in record.scored])
    axes.set(xlim=(0, None), xlabel="seconds")


def _precision_and_recall(axes: Any, curves: Record, threshold: float | None) -> None:
    axes.plot(*curves["precision"], color=BLUE, label="precision")
    axes.plot(*curves["recall"], color=RED, label="recall")
    if threshold is not None:
        axes.axvline(threshold, color=GREY, ls=":", label=f"threshold {threshold:.3g}")
    top = min(1.0, 1.05 * max(*curves["recall"][0], threshold or 0))
    axes.set(xlabel="threshold", xlim=(0, top), ylim=(0, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.figure.legend(loc="outside lower center", ncols=3, columnspacing=1, handlelength=1.2)


def dependence(axes: Any, curve: Dependence, label: str, scale: tuple[float, float]) -> None:
    """Draw the mean prediction at each value of a column. `scale` has the ends of its axis."""
    values, means = curve.values, curve.means
    has_levels = isinstance(values[0], str)
    for output, own in means.items():
        colour = BLUE if len(means) == 1 else None
        # A legend omits what starts with "_".
        style = {"label": f" {short_label(output, _LONGEST_LEVEL)}", "color": colour}
        if has_levels:
            axes.plot(range(len(values)), own, "o", **style)
        else:
            axes.plot(values, own, "o-", ms=4, **style)
    if has_levels:
        names = [short_label(value, _LONGEST_LEVEL) for value in values]
        is_crowded = len(names) * max(map(len, names)) > _LEVEL_CHARACTERS
        slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
        axes.set_xticks(range(len(values)), names, **slant)
        axes.set_xlim(-0.5, len(values) - 0.5)
    elif isinstance(values[0], float):
        _with_plain_numbers(axes.xaxis, whole=all(value.is_integer() for value in values))
    else:
        _with_few_dates(axes.xaxis)
    margin = 0.06 * (scale[1] - scale[0])
    axes.set(ylabel=short_label(label), ylim=(scale[0] - margin, scale[1] + margin))
    axes.grid(axis="y", color=LIGHT_GREY)
    _with_plain_numbers(axes.yaxis)
    if len(means) > 1:
        axes.figure.legend(loc="outside lower center", ncols=3, columnspacing=1)


def _with_plain_numbers(axis: Any, whole: bool = False) -> None:
    """Label an axis with few numbers, each written out, instead of with a factor in its corner."""
    axis.set_major_locator(
        MaxNLocator(4 if axis.axis_name == "x" else 5, steps=[1, 2, 5, 10], integer=whole)
    )
    # Years have no comma.
    form = ",.10g" if np.abs(axis.get_view_interval()).max() >= _LATEST_YEAR else ".10g"
    axis.set_major_formatter(lambda value, _: format(value, form))


def _calibration(axes: Any, curve: list[list[float]]) -> None:
    top = min(1.0, 1.1 * max(map(max, curve)))
    axes.plot((0, top), (0, top), color=GREY, ls=":", label="exact")
    axes.plot(*curve, "o-", color=BLUE, ms=4, label="a tenth of the predictions")
    axes.set(xlabel="predicted probability", ylabel="observed share")
    axes.figure.legend(loc="outside lower center", ncols=2)


def _actual_by_predicted(axes: Any, residuals: list[list[float]]) -> None:
    predicted, actual = np.cumsum(residuals, axis=0)
    ends = predicted.min(), predicted.max()
    axes.plot(ends, ends, color=GREY, ls=":")
    axes.scatter(predicted, actual, s=10, color=BLUE, alpha=0.5, linewidths=0)
    axes.set(xlabel="predicted", ylabel="actual")
    _with_plain_numbers(axes.xaxis)
    _with_plain_numbers(axes.yaxis)


def _fitness(axes: Any, generations: Sequence[Record]) -> None:
    for key, colour in (("best", BLUE), ("mean", GREY)):
        axes.plot(
            [g["generation"] for g in generations],
            [g[key] for g in generations],
            ".-",
            color=colour,
            label=key,
        )
    axes.set(xlabel="generation", ylabel="fitness")
    axes.legend()


def _method_shares(axes: Any, generations: Sequence[Record]) -> None:
    totals: Counter[str] = Counter()
    for generation in generations:
        totals.update(generation["method_share"])
    for method, _ in totals.most_common(MOST_METHODS):
        shares = [generation["method_share"].get(method, 0) for generation in generations]
        axes.plot(
            [generation["generation"] for generation in generations],
            shares,
            ".-",
            label=short_label(method),
        )
    axes.set(xlabel="generation", ylabel="share", ylim=(-0.03, 1.03))
    axes.figure.legend(loc="outside right upper")


def short_label(label: str, longest: int = LONGEST_LABEL) -> str:
    printable = "".join(character if character.isprintable() else " " for character in label)
    return printable if len(label) <= longest else printable[: longest - 1] + "…"
