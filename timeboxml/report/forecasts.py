"""The forecasts that a model's report plots."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable

import pandas as pd

from timeboxml.arrays import Array, Matrix
from timeboxml.errors import InputError
from timeboxml.fitting.forecast import interval_ends
from timeboxml.fitting.future_rows import Asker, future_rows, horizon_of, series_of
from timeboxml.fitting.series_view import SeriesView, places_in_series
from timeboxml.report.run import ModelView

#: A report plots so many periods, or a season, of a model that has no horizon.
_PLOTTED_PERIODS = 8


def with_forecasts(
    view: ModelView, predict: Callable[[Matrix], Array], future: pd.DataFrame | None, asker: Asker
) -> ModelView:
    """Add the curves of one horizon, if the model has series and their future rows can be made."""
    result = view.result
    if not result.inputs.series and future is None:
        return view
    known = series_of(result)
    periods = horizon_of(result) or max(known.season, _PLOTTED_PERIODS)
    try:
        rows = future_rows(result, periods, future, asker)
    except InputError as error:
        if future is not None:
            raise
        return replace(view, no_forecast=f"No forecast is plotted: {error}.")
    prediction, forecasts = predict(rows.features), {}
    ends, places = interval_ends(result, rows, prediction), places_in_series(known, rows.features)
    for at, target in enumerate(view.target_names):
        forecasts[target] = SeriesView.of(result, known, at, places).curves(
            prediction[:, at], None if ends is None else ends[:, at]
        )
    return replace(view, forecasts=forecasts)
