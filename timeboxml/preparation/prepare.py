"""The one preparation under the command line, the estimators and `Entry`.

An array of numbers gets through without importing pandas or scikit-learn, so that the workers can
start importing them at once.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from timeboxml.arrays import Array, Transform, weights_at
from timeboxml.data.target import Target
from timeboxml.data.task import Task
from timeboxml.ensemble.adjustment import PerTarget
from timeboxml.errors import InputError
from timeboxml.metrics.catalog import find_metric
from timeboxml.metrics.losses import Squared
from timeboxml.preparation import leaks
from timeboxml.preparation.bounds import Bounds
from timeboxml.preparation.classes import Classes
from timeboxml.preparation.constraints import with_constraints
from timeboxml.preparation.duplicates import with_duplicates_grouped
from timeboxml.preparation.extreme_target import extreme_target_warnings
from timeboxml.preparation.features import Features, encode_features
from timeboxml.preparation.grouping import group_warnings
from timeboxml.preparation.inputs import Inputs
from timeboxml.preparation.own_validation import (
    Pairs,
    among_usable,
    checked_cv,
    follows_time,
    with_groups_apart,
)
from timeboxml.preparation.past_only import encode_past_only, past_only_names, without_columns
from timeboxml.preparation.request import Request
from timeboxml.preparation.series import (
    as_categories,
    given_series,
    inferred_series,
    series_numbers,
    timeline_of,
    with_exact_times,
)
from timeboxml.preparation.several_targets import SeveralTargets
from timeboxml.preparation.target import GivenTarget, is_written
from timeboxml.validation.feature import CATEGORICAL_KINDS
from timeboxml.validation.frequency import Frequency
from timeboxml.validation.problem import Problem
from timeboxml.validation.table import Table

if TYPE_CHECKING:
    from timeboxml.preprocessing.schema.reading import Reading

_LISTED_TOTALS = 10


@dataclass(frozen=True)
class Prepared:
    problem: Problem
    inputs: Inputs
    #: None for a regression, and for a solution in the challenge's form.
    classes: Classes | None
    #: `Bounds`, for each target if there are several.
    bounds: Transform
    target_name: str | None
    #: Empty unless there are several.
    target_names: tuple[Any, ...]
    #: Whether the user gave groups.
    grouped: bool
    #: For each row of the problem, its position among the `given_rows`.
    positions: Array
    given_rows: int
    #: The column by which the rows are in time order, if one is.
    time_column: Any
    #: The columns that name each row's series.
    series: tuple[Any, ...]
    #: What the user should know, a line each.
    warnings: tuple[str, ...]
    #: If several targets are known on different rows: which row of the problem has which target.
    #: The others hold a stand-in value, from which nothing may be learned.
    known: Array | None = None

    @property
    def time_label(self) -> str:
        """The columns that hold the time, as a message names them."""
        return " and ".join(map(repr, self.inputs.date_columns(self.time_column)))


def prepare(X: Any, y: Any, request: Request, reading: Reading | None = None) -> Prepared:
    """Make a problem of `y` and `X`: a pandas frame, or an array or a CSR matrix of floats."""
    given_rows = X.shape[0]
    check_lengths(X, y, request.groups)
    if not reading and (hasattr(X, "iloc") or is_written(y, request)):
        from timeboxml.preprocessing.schema.reading import Reading

        reading = Reading()
    X, request = _with_time_columns(X, request)
    weights = sample_weights(request, given_rows)
    sample = _sample_of_rows(X, y, request, reading)
    given = (SeveralTargets if request.target_names else GivenTarget)(
        _at(y, sample), request, reading, X
    )
    cv = checked_cv(X, y, request)
    usable = given.known if weights is None else given.known & (_at(weights, sample) > 0)
    notes = list(given.notes)
    if request.totals:
        usable = usable & ~np.isin(_at(np.arange(given_rows), sample), request.totals)
        places = ", ".join(map(str, request.totals[:_LISTED_TOTALS]))
        notes.append(f"rows that hold totals are left out (position {places})")
    if not usable.any():
        raise request.error("every labelled row has the weight zero; give some a positive weight")
    if series := given_series(request, X):
        types = {**request.column_types, **dict.fromkeys(series, "category")}
        request = replace(request, column_types=types)
    rows = np.flatnonzero(usable)
    numbers = weights_at(given.as_numbers, rows)
    unknown_ahead = past_only_names(X, request)
    rows = rows if sample is None else sample[rows]
    features = encode_features(X, rows, without_columns(request, unknown_ahead), reading, numbers)
    rows = features.rows if sample is None else np.searchsorted(sample, features.rows)
    target, classes = given.at(rows, features.matrix)
    known = weights_at(given.cells_known, rows)

    features, time_column, series, frequency = _time_axis(
        features, X, weights_at(given.as_numbers, rows), series, cv, request, reading, notes
    )
    timeline = timeline_of(features, time_column, series, frequency, request, notes)
    times, order = features.dates.get(time_column), np.arange(len(target))
    features = with_exact_times(features, time_column, timeline)
    features, monotone = with_constraints(features, target, request)
    if times is not None:  # Undated rows come first, so that they are learned from but not scored.
        times = np.nan_to_num(times, nan=-np.inf)
        order = np.argsort(times, kind="stable")
    chronological = times is not None or bool(request.time_order)
    positions, whole = features.rows[order], np.array_equal(order, np.arange(len(target)))
    table = Table(features.matrix, features.strings)
    table = table if whole else table[order]

    inputs, past_only = features.inputs, None
    if unknown_ahead:
        schema, past_only = encode_past_only(X[unknown_ahead].iloc[positions], request, reading)
        inputs = replace(inputs, past_only=schema)

    named_groups = _group_numbers(request, positions, sample)
    # In time order, a later duplicate is just what the future holds.
    groups = (
        named_groups if chronological else with_duplicates_grouped(table.comparable(), named_groups)
    )
    cv = among_usable(cv, positions, request)
    if named_groups is not None and not isinstance(cv, int):
        cv = with_groups_apart(cv, named_groups, request, notes)
    weights = weights_at(weights, positions)
    default = request.default_metrics[target.task]
    if weights is not None and target.task is Task.MULTILABEL:
        default = "roc_auc"  # The challenge's metrics take no weights.
    problem = Problem(
        table.values,
        target.take(order),
        features.categorical,
        find_metric(
            request.metric or default,
            target,
            weighted=weights is not None,
            labels=classes.by_number if classes and len(classes.labels) > 1 else None,
        ),
        chronological=chronological,
        times=weights_at(times, order),
        timeline=timeline,
        weights=None if weights is None else weights / weights.mean(),
        groups=groups,
        duplicates=named_groups is None and groups is not None,
        seed=request.seed,
        described=features.described,
        strings=table.strings,
        monotone=monotone,
        cv=cv,
        past_only=past_only,
        unseen=weights_at(request.unseen, positions),
        repeats_parents=request.repeats_parents,
    )
    if inputs.schema and timeline and timeline.frequency:
        from timeboxml.preparation.known_series import known_series  # It imports pandas.

        found = known_series(problem, inputs.schema, X, positions, weights_at(known, order))
        inputs = replace(inputs, series=found)
    # Each target is judged only on the rows that have it.
    each = [
        (one, np.arange(len(one)) if known is None else np.flatnonzero(known[:, at]))
        for at, one in enumerate(target.each())
    ]
    checks = _checks(features, each, request, time_column, series, chronological)
    place = partial(_place, X, positions, reading)
    checks += _extreme_targets(problem, weights_at(known, order), request, place)
    located = map(request.located, [*notes, *features.notes])
    return Prepared(
        problem,
        inputs,
        classes,
        PerTarget.of(_bounds(problem, at, weights_at(known, order)) for at in range(len(each))),
        request.target_name,
        request.target_names,
        named_groups is not None,
        positions,
        given_rows,
        time_column,
        series,
        (*(reading.warnings() if reading else ()), *located, *checks),
        weights_at(known, order),
    )


def check_lengths(X: Any, y: Any, groups: Any) -> None:
    for name, other in (("y", y), ("groups", groups)):
        if other is not None and len(other) != X.shape[0]:
            cause = f"X has {X.shape[0]} and {name} has {len(other)}"
            raise InputError(f"inconsistent numbers of samples: {cause}; give one per row")


def _sample_of_rows(X: Any, y: Any, request: Request, reading: Reading | None) -> Array | None:
    """Return the positions of the rows that there is time to prepare, or None for all."""
    if not reading or not hasattr(X, "iloc"):
        return None
    from timeboxml.preparation.row_limit import affordable_rows

    if (sample := affordable_rows(X, y, request)) is not None:
        reading.omissions.keep_rows(len(sample), len(X))
    return sample


def _at(values: Any, rows: Array | None) -> Any:
    if rows is None:
        return values
    return values.iloc[rows] if hasattr(values, "iloc") else np.asarray(values)[rows]


def _with_time_columns(X: Any, request: Request) -> tuple[Any, Request]:
    """Append the index's times and series to a frame, and name a date of several by its year."""
    if request.exact or request.has_cutoffs or not request.reads_calendar or not hasattr(X, "iloc"):
        return X, replace(request, reads_calendar=False)
    from timeboxml.preparation.time_axis import year_beside  # These import pandas.
    from timeboxml.preprocessing.schema.index_levels import levels_to_read, with_levels

    timed, levels = request.time_order, request.index_levels
    if levels is None and (timed is None or timed):
        series = request.series if isinstance(request.series, (list, tuple)) else [request.series]
        levels = levels_to_read(X, [name for name in (timed, *series) if isinstance(name, str)])
        X = with_levels(X, levels, ())
    if isinstance(timed, str) and timed not in request.column_types:
        timed = year_beside(X, timed)
    return X, replace(request, index_levels=levels, time_order=timed)


def _time_axis(
    features: Features,
    X: Any,
    targets: Array | None,
    series: tuple[Any, ...],
    cv: int | Pairs,
    request: Request,
    reading: Reading | None,
    notes: list[str],
) -> tuple[Features, Any, tuple[Any, ...], Frequency | None]:
    """Return the features with their time and series encoded as such, those names, and the step."""
    clock = None
    if reading and features.inputs.schema:
        from timeboxml.preparation import time_axis  # It imports pandas.

        clock = time_axis.found_clock(features, X, series, request)
    is_kept = isinstance(cv, int) or _splits_in_order(cv, features, clock and clock.times, request)
    if not (clock and reading and is_kept):
        return features, None, series, None
    time_axis.note_unread(clock, X, features, reading)
    clock = time_axis.without_strays(clock, notes) if request.reads_calendar else clock
    if request.series is None and not (request.exact or request.has_cutoffs):
        series = (
            clock.series or inferred_series(features, clock.times, request, clock.columns) or ()
        )
        features = as_categories(features, X, series, reading)
    features, frequency = time_axis.with_clock(features, clock, series, request, targets)
    return features, clock.name, series, frequency


def _splits_in_order(cv: Pairs, features: Features, times: Any, request: Request) -> bool:
    """Return whether the user's splits keep the time order. They overrule one that was detected."""
    if times is None and not request.time_order:
        return False
    follows = follows_time(cv, features.rows, features.rows if times is None else times)
    if not follows and request.time_order:
        cause = "some validation rows are earlier than rows that are fitted"
        remedy = request.spell("time_order", False)
        raise request.error(f"{cause}; validate on later rows, or give {remedy}")
    return follows


def _bounds(problem: Problem, at: int, known: Array | None) -> Bounds:
    """Return the bounds of the target with this number."""
    if not (target := problem.target.each()[at]).is_regression:
        return Bounds()
    rows = np.arange(problem.rows) if known is None else np.flatnonzero(known[:, at])
    if not problem.chronological:
        return Bounds.of(target.values[rows])
    keys = [
        problem.features[rows, c] for c in (problem.timeline.series if problem.timeline else ())
    ]
    return Bounds.of(target.values[rows], series_numbers(keys or [np.zeros(len(rows))]))


def sample_weights(request: Request, rows: int) -> Array | None:
    if request.sample_weight is None:
        return None
    weights = np.asarray(request.sample_weight, dtype=float)
    if weights.shape != (rows,):
        raise InputError(f"sample_weight has the shape {weights.shape}; give one number per row")
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise request.error("sample_weight is negative or not finite; give weights from 0 up")
    return weights


def _group_numbers(request: Request, positions: Array, sample: Array | None) -> Array | None:
    if request.groups is None:
        return None
    from timeboxml.preparation.group_ids import group_numbers

    rows = positions if sample is None else np.searchsorted(sample, positions)
    numbers = group_numbers(_at(request.groups, sample))[rows]
    if (numbers == numbers[0]).all():
        raise request.error("all rows are in one group, so none can validate; give two or more")
    return numbers


def _place(X: Any, positions: Array, reading: Reading | None, rows: Array, at: int) -> str:
    """Say where the user finds the row `rows[at]` of the problem."""
    position = int(positions[rows[at]])
    if not (reading and reading.path and hasattr(X, "iloc")):
        return f"the row at position {position}"
    line = int(X.index[position])
    return f"line {-line} of the validation file" if line < 0 else f"line {line}"


def _extreme_targets(
    problem: Problem, known: Array | None, request: Request, place: Callable[[Array, int], str]
) -> list[str]:
    """Return a warning for each target whose squared error is ruled by a few rows."""
    if not problem.target.is_regression:
        return []
    found, remedy = [], f"give {request.spell('metric', 'mae')}"
    for at, one in enumerate(problem.by_target()):
        if not isinstance(one.metric.blend_loss, Squared):
            continue
        rows = np.arange(one.rows) if known is None else np.flatnonzero(known[:, at])
        name = request.target_names[at] if request.target_names else request.target_name or "y"
        values, weights = one.target.values[rows], weights_at(problem.weights, rows)
        found += extreme_target_warnings(values, weights, name, partial(place, rows), remedy)
    return list(map(request.located, found))


def _checks(
    features: Features,
    targets: list[tuple[Target, Array]],
    request: Request,
    time_column: Any,
    series: tuple[Any, ...],
    chronological: bool,
) -> list[str]:
    """Return warnings of leaks and of groups, which would make the validation score too good.

    Each target is in the features' order, and comes with the rows that have it.
    """
    found, remedy = [], "leave it out, or give it"
    if request.has_tables:  # Other features of the same column would leak too.
        remedy = "check its table's time, leave that table out, or give the column it comes from"
    remedy += f" the type ignore with {request.spell('column_types')}"
    if time_column is not None and targets[0][0].is_regression and not request.has_cutoffs:
        remedy = f"name it with {request.spell('past_only')}, or {remedy}"
    of_time = features.inputs.date_columns(time_column)
    for target, own in targets[: leaks.CHECKED_TARGETS]:
        rows = np.random.default_rng(0).permutation(own)[: leaks.LEAK_SAMPLE_ROWS]
        numbers = features.columns("number", "date", "time", rows=rows, most=leaks.LEAK_COLUMNS)
        categories = features.columns(*CATEGORICAL_KINDS, rows=rows, most=leaks.LEAK_COLUMNS)
        for name in leaks.known_ahead({**numbers, **categories}, of_time, series):
            (numbers if name in numbers else categories).pop(name)
        found += leaks.leak_warnings(numbers, categories, target.take(rows), remedy)
    first, shuffled = targets[0][0].values, request.cv is None or isinstance(request.cv, int)
    if request.groups is None and shuffled and not chronological and first.ndim == 1:
        remedy = f"give {request.spell('group', '{!r}')}"
        found += group_warnings(features.possible_groups(), first, remedy)
    return list(dict.fromkeys(found))
