"""A model's name can be read without the manual."""

import pytest

from timeboxml.models.names import model_name


@pytest.mark.parametrize(
    ("family", "settings", "name"),
    [
        (
            "decomposition",
            {"baseline": "additive", "trend": True, "seasons": True},
            "trend and seasons only",
        ),
        (
            "statistical",
            {"baseline": "smoothing", "lags": True},
            "forecast by exponential smoothing",
        ),
        (
            "linear",
            {"baseline": "multiplicative", "trend": True},
            "linear model, after removing the multiplicative trend",
        ),
        (
            "linear",
            {"baseline": "last", "lags": True, "view": "quantile"},
            "linear model on past values and ranks, starting from the last value",
        ),
    ],
)
def test_a_forecasters_name_says_what_it_does(family, settings, name):
    assert model_name(family, settings) == name
