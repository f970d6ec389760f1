"""The errors of forecasts by series, in words and tables."""

from __future__ import annotations

from timeboxml.metrics.wording import number_text
from timeboxml.report.page import Record

SHOWN_SERIES = 20
_FORECASTS = {"model": "", "seasonal_naive": "Seasonal-naive "}


def series_remarks(errors: Record, of: str = "") -> list[str]:
    """Compare the model with the seasonal-naive forecast. `of` names one of several targets."""
    overall, season = errors["all"], errors["season"]
    earlier = f"{season:,} steps" if season > 1 else "one step"
    remarks = [
        "MASE is a series' mean absolute error, divided by its earlier mean absolute change over "
        f"{earlier}; the whole is the mean over the series. WAPE is the sum of the absolute "
        "errors, as a share of the sum of the absolute values. Neither is weighted."
    ]
    if "seasonal_naive" not in overall:
        return [
            "The errors are not compared with repeating the last season, since the model stores no "
            "past values.",
            *remarks,
        ]
    own, naive = (overall[name]["mase"] for name in _FORECASTS)
    if own is not None and naive:
        side, repeats = "below" if own <= naive else "above", "the last value"
        repeats = f"the last {season:,} steps" if season > 1 else repeats
        remarks.insert(
            0,
            f"The MASE{of} is {number_text(own)}: {abs(own / naive - 1):.0%} {side} that of the "
            f"seasonal-naive forecast, which repeats {repeats}.",
        )
    return remarks


def series_tables(errors: Record, of: str = "") -> dict[str, tuple[list[str], list[list[str]]]]:
    overall, shown = errors["all"], errors["each"][:SHOWN_SERIES]
    columns = [(name, key) for key in ("mase", "wape") for name in _FORECASTS if name in overall]
    head = ["Series", "Rows", *(_FORECASTS[name] + key.upper() for name, key in columns)]
    rows = [
        [name, f"{one['rows']:,}", *(_shown(key, one[who][key]) for who, key in columns)]
        for name, one in [("All", overall), *((one["series"], one) for one in shown)]
    ]
    is_cut = 0 < len(shown) < overall["series"]
    part = f": the {len(shown)} largest of {overall['series']:,}" if is_cut else ""
    return {f"Errors{of} by series{part}": (head, rows)}


def _shown(key: str, error: float | None) -> str:
    if error is None:
        return "undefined"
    return f"{error:.1%}" if key == "wape" else number_text(error)
