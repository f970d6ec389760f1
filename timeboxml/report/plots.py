"""The figures of the reports, as inline SVG."""

from __future__ import annotations

import io
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from timeboxml.challenge.records import Record
from timeboxml.metrics.leaderboard import Entry

BLUE, RED, GREY = "#1f4e79", "#b3261e", "#8a8f98"
MOST_BARS, MOST_METHODS, LONGEST_LABEL = 12, 7, 28
#: One very poor trial must not flatten all the others.
SHOWN_QUANTILE = 0.1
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
        figure = Figure(figsize=(5.2, 3.2), layout="constrained")
        draw(figure.subplots(), *data)
        buffer = io.StringIO()
        figure.savefig(
            buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    return buffer.getvalue()[buffer.getvalue().index("<svg") :]


def run_figures(record: Record) -> Iterator[tuple[str, str]]:
    search = record["search"]
    scored = [trial for trial in record["trials"] if trial["score"] is not None]
    curves = search.get("diagnostics", {})
    if scored:
        yield "Score against time", svg(_score_against_time, record, scored)
    yield "Where the budget went", svg(_bars, record["phases"], "seconds")
    if "roc" in curves:
        yield (
            "ROC, on validation rows",
            svg(_against_diagonal, curves["roc"], "false positive rate", "true positive rate", "-"),
        )
        yield (
            "Calibration, on validation rows",
            svg(
                _against_diagonal,
                curves["calibration"],
                "predicted probability",
                "observed share",
                "o-",
            ),
        )
    if "residuals" in curves:
        yield "Residuals, on validation rows", svg(_residuals, curves["residuals"])
    if search.get("importance"):
        shares = {
            f"column {n + 1}" if isinstance(n, int) else n: share
            for n, share in search["importance"]
        }
        yield "Column importance", svg(_bars, shares, "share of a small forest's impurity decrease")
    if generations := [g for g in search.get("generations", ()) if g["best"] is not None]:
        yield "Fitness by generation", svg(_fitness, generations)
        yield "Methods among the ten best pipelines", svg(_method_shares, generations)
    elif scored:
        yield "Course of the search", svg(_course, scored)


def _scatter_by_family(axes: Any, scored: Sequence[Record], xs: Sequence[float]) -> None:
    scores = [trial["score"] for trial in scored]
    for family in dict.fromkeys(trial["family"] for trial in scored):
        points = [(x, trial["score"]) for x, trial in zip(xs, scored) if trial["family"] == family]
        axes.scatter(*zip(*points), s=14, alpha=0.75, label=family, linewidths=0)
    axes.step(xs, list(accumulate(scores, max)), where="post", color="black", lw=1)
    low, high = float(np.quantile(scores, SHOWN_QUANTILE)), max(scores)
    if high > low:
        axes.set_ylim(low - 0.3 * (high - low), high + 0.1 * (high - low))
    axes.figure.legend(loc="outside right upper")


def _score_against_time(axes: Any, record: Record, scored: Sequence[Record]) -> None:
    if record["budget"]:
        axes.axvline(record["budget"], color=RED, label="deadline")
    axes.axvline(record["seconds"], color=GREY, ls=":", label="finished")
    _scatter_by_family(axes, scored, [trial["at"] for trial in scored])
    axes.set(
        xlim=(0, None), xlabel="seconds", ylabel=f"validation {record['search'].get('metric', '')}"
    )


def _course(axes: Any, scored: Sequence[Record]) -> None:
    _scatter_by_family(axes, scored, range(1, len(scored) + 1))
    axes.set(xlabel="trial", ylabel="validation score")


def _bars(axes: Any, values: Mapping[str, float], unit: str) -> None:
    names, sizes = zip(*Counter(values).most_common(MOST_BARS))
    axes.barh(range(len(names)), sizes, color=BLUE, tick_label=[_short(name) for name in names])
    axes.invert_yaxis()
    axes.set_xlabel(unit)


def _against_diagonal(axes: Any, curve: list[list[float]], x: str, y: str, style: str) -> None:
    axes.plot((0, 1), (0, 1), color=GREY, ls=":")
    axes.plot(*curve, style, color=BLUE, ms=4)
    axes.set(xlabel=x, ylabel=y)


def _residuals(axes: Any, curve: list[list[float]]) -> None:
    axes.axhline(0, color=GREY, ls=":")
    axes.scatter(*curve, s=8, color=BLUE, alpha=0.5, linewidths=0)
    axes.set(xlabel="predicted", ylabel="actual less predicted")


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
            label=_short(method),
        )
    axes.set(xlabel="generation", ylabel="share", ylim=(-0.03, 1.03))
    axes.figure.legend(loc="outside right upper")


def mean_ranks(axes: Any, entries: Sequence[Entry]) -> None:
    places = range(len(entries))
    axes.hlines(places, *zip(*(entry.interval for entry in entries)), color=GREY)
    axes.plot([entry.mean_rank for entry in entries], places, "o", color=BLUE)
    axes.set_yticks(places, [_short(entry.entrant) for entry in entries])
    axes.set(xlabel="mean rank, with its 90% interval", ylim=(len(entries) - 0.5, -0.5))


def _short(label: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in label)
    return printable if len(label) <= LONGEST_LABEL else printable[: LONGEST_LABEL - 1] + "…"
