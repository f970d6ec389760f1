"""The figures of a tournament."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from timeboxml.metrics.leaderboard import Entry
from timeboxml.metrics.learning_curve import scaled_time
from timeboxml.metrics.wording import metric_name
from timeboxml.report.page import Record
from timeboxml.report.plots import BLUE, GREY, RED, short_label

#: A figure stays legible with this many. The table has everybody.
MOST_ENTRANTS, MOST_CURVES = 16, 8


def mean_ranks(axes: Any, entries: Sequence[Entry]) -> None:
    places = range(len(entries))
    axes.figure.set_figheight(1 + 0.2 * max(len(entries), 4))
    axes.hlines(places, *zip(*(entry.interval for entry in entries)), color=GREY)
    axes.plot([entry.mean_rank for entry in entries], places, "o", color=BLUE)
    axes.set_yticks(places, [short_label(entry.entrant) for entry in entries])
    axes.set(xlabel="mean rank, with its 90% interval", ylim=(len(entries) - 0.5, -0.5))


def critical_difference(axes: Any, entries: Sequence[Entry], gap: float, differ: bool) -> None:
    """Draw Demšar's diagram, where a bar joins entrants whose mean ranks lie within the gap."""
    axes.figure.set_size_inches(5.2, 3.2)  # Names stand on both sides.
    entries = sorted(entries, key=lambda entry: entry.mean_average_rank)
    ranks = np.array([entry.mean_average_rank for entry in entries])
    ends = np.searchsorted(ranks, ranks + (gap if differ else np.inf), "right") - 1
    groups = [(at, end) for at, end in enumerate(ends) if end > max([at, *ends[:at]])]
    low, high = np.floor(ranks[0]), max(np.ceil(ranks[-1]), np.floor(ranks[0]) + 1)
    top, margin = 0.5 * len(groups) + 1, 0.04 * (high - low)
    for at, entry in enumerate(entries):
        left = at < len(entries) / 2
        depth = top + (at if left else len(entries) - 1 - at)
        edge = low - margin if left else high + margin
        axes.plot([ranks[at], ranks[at], edge], [0, depth, depth], color=GREY, lw=1)
        label = f" {short_label(entry.entrant)} ({ranks[at]:.2f}) "
        axes.text(edge, depth, label, ha="right" if left else "left", va="center")
    for row, (first, last) in enumerate(groups, 1):
        span = [ranks[first] - margin / 4, ranks[last] + margin / 4]
        axes.plot(span, [0.5 * row] * 2, color=RED, lw=3)
    axes.set(xlim=(low - margin, high + margin), ylim=(top + len(entries) / 2, 0), yticks=[])
    axes.xaxis.set(ticks_position="top", label_position="top")
    axes.set_xlabel(f"average rank; the critical difference is {gap:.2f}")
    for side, spine in axes.spines.items():
        spine.set_visible(side == "top")


def learning_curves(axes: Any, matches: Sequence[Record], entrants: Sequence[str]) -> None:
    """Draw each entrant's score over time, on the scale of time that the area is taken on."""
    budget, named = matches[0]["budget"], set()
    for match in matches:
        who, (seconds, scores) = match["entrant"], zip(*match["curve"])
        times = scaled_time([0, *seconds, budget], budget)
        style = {"color": f"C{entrants.index(who)}", "marker": ".", "markevery": slice(1, -1)}
        [line] = axes.step(times, [0, *scores, scores[-1]], where="post", **style)
        if who not in named:
            line.set_label(f" {short_label(who)}")  # A legend omits what starts with "_".
            named.add(who)
    ticks = np.linspace(0, budget, 7)
    axes.set_xticks(scaled_time(ticks.tolist(), budget), [f"{tick:.4g}" for tick in ticks])
    axes.set(xlabel="seconds", ylabel=metric_name(matches[0]["metric"]), xlim=(0, 1))
    axes.set_ylim(max(axes.get_ylim()[0], -1), None)
    axes.figure.legend(loc="outside lower center", ncols=4)
