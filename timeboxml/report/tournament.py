"""A tournament's leaderboards: as tables, as a spreadsheet and as a page."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from timeboxml.challenge.legend import AREA_DEFINITION, metric_legend
from timeboxml.challenge.match_scores import AREA, BASELINE, FINAL, GAVE_LABELS, results_by
from timeboxml.challenge.records import Record, exposure, has_failed
from timeboxml.metrics.leaderboard import (
    INTERVAL,
    SIGNIFICANCE,
    Entry,
    critical_difference,
    leaderboard,
    possible_places,
)
from timeboxml.metrics.wording import metric_definition, metric_name
from timeboxml.report import ranking_plots
from timeboxml.report.evaluation import Table
from timeboxml.report.page import Page
from timeboxml.report.pages import Cell, Section, render
from timeboxml.report.plots import svg
from timeboxml.report.wording import joined, named

_TITLES = {AREA: "By area under the learning curve", FINAL: "By final score"}
_METHOD = (
    "Entrants are ranked on each data set and seed, with failures last. One is ahead of another "
    "if a paired bootstrap of the test rows says so; over the whole table, the chance of any "
    f"false claim is about {SIGNIFICANCE:.0%}. The possible places follow from those claims. The "
    "mean rank's interval also resamples the data sets. Under each score is its 90% interval, "
    "over resampled test rows."
)
_BASELINE_NAME = "Baseline"
_BASELINE_NOTE = "The baseline gives every row the same answer: the best one for the test rows."
#: The best constant scores 0 under these metrics, so even matches without a baseline get one.
_ZERO_BASELINES = ("auc_metric", "bac_metric", "pac_metric", "r2_metric")


@dataclass(frozen=True)
class Board:
    #: What the entrants are ranked by: `FINAL` or `AREA`.
    measure: str
    entries: list[Entry]
    matches: Sequence[Record]

    @property
    def title(self) -> str:
        return _TITLES[self.measure]

    def frame(self) -> pd.DataFrame:
        """Return the leaderboard with one row for each entrant, the best first."""
        rows, by_entrant, metrics = [], defaultdict(list), _metrics(self.matches)
        for match in self.matches:
            by_entrant[match["entrant"]].append(match)
        area = f"{AREA_DEFINITION} " if self.measure == AREA else ""
        definitions = [area + metric_definition(metric) for metric in metrics.values()]
        for entry, below in zip(self.entries, [*self.entries[1:], None]):
            own = by_entrant[entry.entrant]
            rows.append(
                [
                    *(entry.place, entry.entrant, entry.mean_rank, *entry.interval),
                    *possible_places(entry, self.entries),
                    "" if below is None else "yes" if below.entrant in entry.ahead_of else "no",
                    sum(map(has_failed, own)),
                    _remark(own),
                    _isolation(own),
                    *entry.scores.values(),
                    *definitions,
                ]
            )
        head = ["place", "entrant", "mean_rank", "mean_rank_low", "mean_rank_high", "best_place"]
        head += ["worst_place", "ahead_of_next", "failures", "remark", "isolated"]
        head += [f"{name}_{part}" for part in ("score", "metric") for name in metrics]
        return pd.DataFrame(rows, columns=head)

    def table(self) -> Table:
        head = ["Place", "Entrant", "Mean rank", "90% interval", "Possible places", "Ahead of next"]
        rows = [
            [
                *(str(row.place), row.entrant, f"{row.mean_rank:.2f}"),
                f"{row.mean_rank_low:.2f} to {row.mean_rank_high:.2f}",
                " to ".join(map(str, dict.fromkeys((row.best_place, row.worst_place)))),
                *(row.ahead_of_next, str(row.failures)),
                *("failed" if score is None else f"{score:.4f}" for score in entry.scores.values()),
                row.remark,
            ]
            for entry, row in zip(self.entries, self.frame().itertuples())
        ]
        area = "ALC of " if self.measure == AREA else ""
        titles = [f"{name}: {area}{metric_name(m)}" for name, m in _metrics(self.matches).items()]
        return [*head, "Failures", *titles, "Remark"], rows


def boards(matches: Sequence[Record], ties: str) -> list[Board]:
    """Return the leaderboards, with the one that decides the tournament first."""
    measures = [AREA, FINAL] if all(AREA in match for match in matches) else [FINAL]
    return [Board(m, leaderboard(results_by(m, matches), ties), matches) for m in measures]


def metric_notes(matches: Sequence[Record]) -> list[str]:
    """Return the definitions of the scores on a tournament's leaderboards."""
    anytime = all(AREA in match for match in matches)
    return [*metric_legend(_metrics(matches)), *([AREA_DEFINITION] if anytime else ())]


def baselines(matches: Sequence[Record]) -> dict[str, str]:
    """Return, for each data set where it is known, the score of the best constant answer."""
    known = {name: 0.0 for name, metric in _metrics(matches).items() if metric in _ZERO_BASELINES}
    known.update({match["set"]: match[BASELINE] for match in matches if BASELINE in match})
    return {name: f"{round(score, 4) + 0.0:.4f}" for name, score in known.items()}


def caveats(matches: Sequence[Record]) -> list[str]:
    """Return the reasons for which a leaderboard may not be trusted."""
    found = [
        f"Not isolated: in {count} of {len(matches)} matches the entrant could read the labels and "
        f"reach the network ({reason})."
        for reason, count in Counter(filter(None, map(exposure, matches))).items()
    ]
    if any(not has_failed(match) and f"resampled_{FINAL}" not in match for match in matches):
        found.append(
            "An earlier release stored some matches without resampled scores, so their entrants "
            "are told apart from nobody. Play the tournament in a new folder to test them."
        )
    return found


def tournament_page(ranked: Sequence[Board]) -> Page:
    matches, said = ranked[0].matches, _conclusion(ranked[0])
    facts = {
        name: str(len({match[key] for match in matches}))
        for name, key in (("Entrants", "entrant"), ("Data sets", "set"), ("Seeds", "seed"))
    }
    sections = [Section("", facts, [], [], {}, lead=said)]
    sections += [_board_section(board, board is ranked[0]) for board in ranked]
    if len(ranked) > 1:
        sections.append(_curve_section(ranked[0]))
    keys = ["entrant", "set", "seed", "metric", FINAL, *([AREA] if len(ranked) > 1 else [])]
    keys += ["status", "seconds", "detail", "log"]
    rows = [[_cell(match, key) for key in keys] for match in matches]
    table = ([key.capitalize() for key in keys], rows)
    sections.append(
        Section("Matches", {}, [], [], {f"All {len(rows)} matches": table}, folded=True)
    )
    title = f"Leaderboard: {joined(list(_metrics(matches)))}"
    return Page(title, render(title, sections, caveats(matches)), said)


def _conclusion(board: Board) -> str:
    first, *others = board.entries
    if all(score is None for score in first.scores.values()):
        return "No entrant has a score, since every match failed."
    if not others:
        return f"{named(first.entrant)} is the only entrant."
    if len(tied := [named(one.entrant) for one in board.entries if one.place == first.place]) > 1:
        return f"{joined(tied)} share the first place."
    close = [named(one.entrant) for one in others if one.entrant not in first.ahead_of]
    if not close:
        return f"{named(first.entrant)} is first, and ahead of all others by more than chance."
    return f"{named(first.entrant)} is first, but its lead over {joined(close)} may be chance."


def _remark(matches: Sequence[Record]) -> str:
    """Return an entrant's first error, and where it gave labels instead of probabilities."""
    said = ["{set}: {detail}".format(**m) for m in matches if m["status"] != "ok"][:1]
    if sets := list(dict.fromkeys(match["set"] for match in matches if match.get(GAVE_LABELS))):
        said.append(
            f"{joined(sets)}: labels were handed in, but the metric scores probabilities; those "
            "usually score higher, so return predict_proba"
        )
    return ". ".join(said)


def _score_cell(board: Board, entrant: str, name: str, text: str) -> str:
    """Return a mean score's text with its interval, if all its seeds have resampled scores."""
    own = [m for m in board.matches if (m["entrant"], m["set"]) == (entrant, name)]
    draws = [match.get(f"resampled_{board.measure}") for match in own if not has_failed(match)]
    if not draws or not all(draws):
        return text
    # No score exceeds 1, although a resample that is centred on the actual score may.
    low, high = np.quantile(np.mean(np.array(draws), axis=0), INTERVAL).clip(max=1)
    return Cell.with_detail(text, f"{low:.3f} to {high:.3f}")


def _leaderboard_table(board: Board, head: list[str], rows: list[list[str]]) -> Table:
    """Return the table with the scores beside the names, each with its interval, and a baseline."""
    sets, known = list(_metrics(board.matches)), baselines(board.matches)
    first = len(head) - len(sets) - 1
    lines = [
        [
            *row[:2],
            *(_score_cell(board, row[1], name, text) for name, text in zip(sets, row[first:])),
            Cell.with_detail(row[2], row[3]),
            *row[4:first],
        ]
        for row in rows
    ]
    if known:
        cells = ["", _BASELINE_NAME, *(known.get(name, "") for name in sets), *[""] * (first - 3)]
        lines.append(list(map(Cell.marked, cells)))
    return [*head[:2], *head[first:-1], head[2], *head[4:first]], lines


def _metrics(matches: Sequence[Record]) -> dict[str, str]:
    return {match["set"]: match["metric"] for match in matches}


def _isolation(matches: Sequence[Record]) -> str:
    if any(map(exposure, matches)):
        return "no"
    return "yes" if all(match.get("exposed") == "" for match in matches) else "not needed"


def _cell(match: Record, key: str) -> str:
    if key in (FINAL, AREA):
        return "failed" if has_failed(match) else f"{match[key]:.4f}"
    return metric_name(match[key]) if key == "metric" else str(match.get(key, ""))


def _board_section(board: Board, explained: bool) -> Section:
    entries = board.entries
    shown = entries[: ranking_plots.MOST_ENTRANTS]
    part = f", the best {len(shown)} of {len(entries)}" if len(shown) < len(entries) else ""
    figures = [(f"Mean ranks{part}", svg(ranking_plots.mean_ranks, shown))]
    notes = [*metric_notes(board.matches), _BASELINE_NOTE, _METHOD] if explained else []
    if len(entries) > 1 and len(entries[0].ranks) > 1:
        gap, p_value = critical_difference(entries)
        notes.append(
            "Critical difference: on other data sets like these, entrants that a bar joins could "
            "rank in either order (Nemenyi's test on mean ranks, in which ties share their "
            f"places; Friedman's p = {p_value:.2g})."
        )
        # Nemenyi's test may be read only once Friedman's has found some difference.
        drawn = svg(ranking_plots.critical_difference, shown, gap, p_value < SIGNIFICANCE)
        figures.append((f"Critical difference{part}", drawn))
    # Long remarks would push the scores out of sight, so they get a table of their own.
    head, rows = board.table()
    tables = {"": _leaderboard_table(board, head, rows)}
    if explained and (troubled := [[row[1], row[-1]] for row in rows if row[-1]]):
        tables["Remarks"] = (["Entrant", "Remark"], troubled)
    return Section(board.title, {}, [], figures, tables, tables_first=not part, notes=notes)


def _curve_section(board: Board) -> Section:
    shown = [entry.entrant for entry in board.entries[: ranking_plots.MOST_CURVES]]
    figures = []
    for name in board.entries[0].scores:
        own = [m for m in board.matches if m["set"] == name and m["entrant"] in shown]
        if timed := [match for match in own if match.get("curve")]:
            figures.append((name, svg(ranking_plots.learning_curves, timed, shown)))
    part = [f"The best {len(shown)} entrants are shown."] if len(shown) < len(board.entries) else []
    return Section("Learning curves", {}, part, figures, {})
