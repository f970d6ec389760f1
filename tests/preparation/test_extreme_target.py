"""The few rows whose targets rule the score are named before the search."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from timeboxml.preparation.prepare import prepare
from timeboxml.preparation.request import Request
from timeboxml.preprocessing.schema.reading import Reading

RANDOM = np.random.default_rng(0)
X, PRICES = RANDOM.normal(size=(300, 2)), RANDOM.lognormal(13, 0.4, 300).round()
MISTYPED = np.append(26_590_000, PRICES[1:])


def said(y, **options):
    found = prepare(pd.DataFrame(X), y, Request(task="regression", **options)).warnings
    return [line for line in found if "variance" in line]


@pytest.mark.parametrize("metric", [None, "rmse"])
def test_the_value_is_named(metric):
    (line,) = said(MISTYPED, metric=metric, target_name="price")
    assert "position 0 (26,590,000)" in line and "'price'" in line


@pytest.mark.parametrize("count", [2, 3, 6])
def test_several_rows_are_named_though_none_rules_alone(count):
    prices = PRICES.copy()
    prices[10 : 10 + count] = 26_000_000 - 1000 * np.arange(count)
    (line,) = said(prices)
    assert "position 10 (26,000,000)" in line and "position 11 (25,999,000)" in line
    assert ("and 3 more" in line) == (count == 6)


def test_a_files_line_is_named_past_rows_without_a_label():
    lines = np.arange(300) + 2
    prices = pd.Series(PRICES, lines).mask(lines == 5).mask(lines == 40, 26_590_000)
    request = Request(task="regression", path=Path("t.csv"))
    found = prepare(pd.DataFrame(X, lines), prices, request, Reading(request.path)).warnings
    assert any(line.startswith("t.csv: line 40 (26,590,000)") for line in found)


def test_only_the_target_that_has_it_is_named():
    both = pd.DataFrame({"rent": PRICES, "price": MISTYPED})
    (line,) = said(both, target_names=tuple(both))
    assert "'price'" in line


def test_nothing_is_said_where_no_row_rules_the_score():
    assert not said(PRICES)
    assert not said(np.where(np.arange(300) < 30, 20, 1) * PRICES)
    assert not said(MISTYPED, metric="mae")
    assert not said(MISTYPED, sample_weight=np.append(1e-4, np.ones(299)))
