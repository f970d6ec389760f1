"""Finding a model that rests on a single column, which is often a leak of the target."""

from __future__ import annotations

import math
from collections.abc import Callable

from timeboxml.fitting.result import FitResult
from timeboxml.preparation.leaks import GIVES_AWAY
from timeboxml.preparation.prepare import Prepared

#: Among fewer measured columns, it is no surprise that one matters most.
FEWEST_COMPARED_COLUMNS = 3
#: A warning needs this share of all importance, and an importance of this many standard errors.
RULING_SHARE, LEAST_STANDARD_ERRORS = 0.9, 5.0


def single_column_warnings(
    result: FitResult, prepared: Prepared, spell: Callable[..., str]
) -> list[str]:
    """Warn if one column has nearly all of the permutation importance.

    The check before the search finds only a column that gives the target away almost exactly.
    """
    findings, inputs = result.findings, result.inputs
    drops = findings.measured_importances if findings else {}
    # A forecast rests on its series' past, which no column's importance shows.
    if not (findings and findings.score) or len(drops) < FEWEST_COMPARED_COLUMNS or inputs.series:
        return []
    (position, largest), *others = drops.items()
    rest = max(0.0, others[0][1], sum(drop for _, drop in others))
    noise = findings.score.error if math.isfinite(findings.score.error) else math.inf
    if largest <= LEAST_STANDARD_ERRORS * noise or largest < RULING_SHARE * (largest + rest):
        return []
    from timeboxml.inspection.columns import Layout  # Late, since it imports pandas.

    layout = Layout(inputs.columns, inputs.schema)
    name = layout.names[position]
    named = repr(name) if isinstance(name, str) else layout.label(position)
    is_known_ahead = name in (*inputs.date_columns(prepared.time_column), *prepared.series)
    # A text may well be all that there is to learn from.
    is_text = layout.column(position).kind == "text"
    if is_known_ahead or is_text or any(GIVES_AWAY in w and named in w for w in prepared.warnings):
        return []
    remedy = f"leave it out, as with {spell('column_types', {name: 'ignore'})}"
    if inputs.related and name in inputs.related.names:
        remedy = "check the time of its table"
    return [
        f"the model rests on {named}, which has {largest / (largest + rest):.0%} of the columns' "
        f"importance; if that is unknown when predicting, {remedy}"
    ]
