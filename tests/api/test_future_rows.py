"""The rows that a forecast makes: their times, series and filled columns. No search is needed."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from timeboxml import InputError
from timeboxml.budget import BudgetPlan
from timeboxml.engine.first_answer import first_answer
from timeboxml.engine.record import FitRecord
from timeboxml.fitting.frames import encode_rows, future_frame
from timeboxml.fitting.future_rows import future_rows
from timeboxml.fitting.memory_source import MemorySource
from timeboxml.fitting.result import FitResult
from timeboxml.fitting.source import prepare_rows
from timeboxml.fitting.spec import FitSpec
from timeboxml.fitting.update import updated
from timeboxml.persistence.models import as_bytes, from_bytes
from timeboxml.preprocessing.observations import Observations
from timeboxml.preprocessing.seasonal_lag import seasonal_changes, seasonal_naive
from timeboxml.validation.table import Table

DAYS = pd.date_range("2021-01-04", periods=800)


def unsearched(X, **options):
    y = np.random.default_rng(0).normal(100, 10, len(X))
    spec = FitSpec(task="regression", **options)
    prepared, spec = prepare_rows(MemorySource(X, y, None, None), spec, BudgetPlan(0))
    result = FitResult.of(first_answer(prepared.problem), prepared, spec, FitRecord())
    return from_bytes(as_bytes(result))


def panel(days=DAYS[:70], stores=("North", "SOUTH 2", "west")):
    X = pd.MultiIndex.from_product([stores, days], names=["store", "day"]).to_frame(index=False)
    return X.assign(area=100.5 * (1 + pd.factorize(X["store"])[0]))


def priced():
    X = panel()
    X[["price", "discount"]] = np.random.default_rng(0).uniform(1, 2, (len(X), 2))
    return X, X["day"] <= DAYS[59]


def assert_same_features(result, rows, wanted):
    made, own = Table.of(rows.features), Table.of(encode_rows(result.inputs, wanted, ""))
    np.testing.assert_allclose(made.values, own.values)
    assert [one.hashes().tolist() for one in made.strings] == [
        one.hashes().tolist() for one in own.strings
    ]


def spelt(frequency, spelling):
    return {"date": pd.date_range("2019-01-01", periods=66, freq=frequency).map(spelling)}


def formatted(frequency, pattern):
    return spelt(frequency, lambda moment: moment.strftime(pattern))


MONTHS = pd.date_range("2019-01-01", periods=66, freq="MS")
TIMES = {
    "iso": formatted("D", "%Y-%m-%d"),
    "dotted": formatted("W", "%d.%m.%Y"),
    "unpadded": spelt("B", lambda t: f"{t.month}/{t.day}/{t.year}"),
    "month names": formatted("MS", "%b-%y"),
    "utc": formatted("60min", "%Y-%m-%dT%H:%M:%SZ"),
    "offset": formatted("60min", "%Y-%m-%d %H:%M+01:00"),
    "quarters": spelt("QS", lambda t: f"Q{t.quarter} {t.year}"),
    "iso weeks": formatted("W-MON", "%G-W%V"),
    "month ends": {"date": MONTHS + pd.offsets.MonthEnd()},
    "periods": {"date": MONTHS.to_period("M")},
    "numbers": {"month": 100 * MONTHS.year + MONTHS.month},
    "year and month": {"year": MONTHS.year, "month": MONTHS.month_name()},
    "summer time": {"date": pd.date_range("2023-03-23 12:00", periods=66, freq="60min", tz="CET")},
    "count": {"t": 5 * np.arange(66)},
}


@pytest.mark.parametrize("name", TIMES)
def test_the_next_times_are_written_as_the_user_wrote_them(name):
    X = pd.DataFrame(TIMES[name])
    result = unsearched(X[:60], time_order=X.columns[0])
    rows = future_rows(result, 6)
    assert rows.labels.to_dict("list") == X[60:].to_dict("list")
    assert_same_features(result, rows, X[60:])


def test_constant_and_calendar_columns_are_filled_in():
    X = panel(DAYS, ("North", "SOUTH 2"))
    day = X["day"].dt
    X = X.assign(
        region=X["store"].map({"North": "cold", "SOUTH 2": "warm"}),
        about=X["store"] + " is a store with a long description in several words",
        weekday=day.day_name(),
        weekend=day.day_of_week > 4,
        season=day.month // 3 % 4,
        week_number=day.isocalendar().week.astype(int),
        fiscal=day.year,
        count=(X["day"] - DAYS[0]).dt.days + 1,
        paid=X["day"] + pd.Timedelta(days=30),
    )
    past = X["day"] < DAYS[770]
    result = unsearched(
        X[past].sample(frac=1, random_state=0),
        time_order="day",
        series="store",
        column_types={"about": "text"},
    )
    rows = future_rows(result, 30)
    assert result.inputs.schema.strings and not rows.warnings
    assert rows.labels.to_dict("list") == X.loc[~past, ["store", "day"]].to_dict("list")
    assert_same_features(result, rows, X[~past])


def test_a_column_that_only_looks_regular_is_asked_for():
    X = panel(DAYS[:330])
    X["index"] = np.random.default_rng(0).random(13)[X["day"].dt.month]
    X["number"] = X["day"].dt.day_of_year
    X["promotion"] = np.where(np.random.default_rng(0).random(len(X)) < 0.1, "yes", None)
    with pytest.raises(InputError, match="needs 'index', 'number', 'promotion' for 2021-11-30 to"):
        future_rows(unsearched(X, time_order="day"), 40)


def test_future_values_are_matched_by_series_and_time():
    X, past = priced()
    result = unsearched(X[past], time_order="day")
    plan = X.drop(columns="area").sample(frac=1, random_state=0).rename(columns=str.upper)
    assert_same_features(result, future_rows(result, 10, plan), X[~past])
    indexed = future_frame(result.inputs, X.assign(area=7.0).set_index(["store", "day"]))
    assert_same_features(result, future_rows(result, 10, indexed), X[~past].assign(area=7.0))
    shared = X[X["store"] == "west"][["day", "price", "discount"]]
    wanted = X.loc[~past, ["store", "day", "area"]].merge(shared, how="left")
    assert_same_features(result, future_rows(result, 10, shared), wanted)


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (lambda X: None, "needs 'price', 'discount' for 2021-03-05 to 2021-03-14; give them by"),
        (lambda X: X[["store", "day"]], "X lacks the columns 'price', 'discount', which"),
        (lambda X: X[["store", "price"]], "X lacks the columns 'day', 'discount', which"),
        (lambda X: X[:10], "X lacks rows for 2021-03-05 to 2021-03-14"),
        (
            lambda X: X[:-2].drop(columns="price"),
            "columns 'price' and 2 of the 30 rows: 2021-03-13 to 2021-03-14 of 'west'",
        ),
        (lambda X: X.drop(columns="store"), "several rows with different values .*; add 'store'"),
        (
            lambda X: X.replace("west", "East").drop(columns="area"),
            "'area', which the new series 'East'",
        ),
    ],
)
def test_one_line_names_all_that_the_future_lacks(plan, message):
    X, past = priced()
    with pytest.raises(InputError, match=message):
        future_rows(unsearched(X[past], time_order="day"), 10, plan(X))


def test_ended_late_and_new_series_are_named():
    X = panel(stores=("a1", "closed", "late"))
    last = X["store"].map({"a1": DAYS[59], "closed": DAYS[30], "late": DAYS[57]})
    result = unsearched(X[X["day"] <= last], time_order="day", series="store")
    rows = future_rows(result, 2)
    assert rows.labels["store"].tolist() == ["a1", "a1", "late", "late"]
    assert set(rows.labels["day"]) == set(DAYS[60:62])
    assert "ended ('closed')" in rows.warnings[0] and "reached ('late')" in rows.warnings[1]
    rows = future_rows(result, 1, panel(stores=("closed", "New", "Newer")))
    assert rows.labels["store"].tolist() == ["a1", "closed", "late", "New", "Newer"]
    assert "never observed" in rows.warnings[-1]


def test_an_update_moves_the_start_adds_series_and_follows_changed_columns():
    X = panel().assign(open=lambda X: X["day"].dt.day_of_week < 6)
    result = unsearched(X[X["day"] < DAYS[60]], time_order="day")
    new = panel(DAYS[60:62], ("north", "SOUTH 2", "west", "Åre")).assign(open=True)
    new.loc[new["store"] == "west", "area"] = 999
    result, warnings = updated(result, new, np.ones(len(new)))
    rows = future_rows(from_bytes(as_bytes(result)), 1)
    assert rows.labels["store"].tolist() == ["North", "SOUTH 2", "west", "Åre"]
    assert set(rows.labels["day"]) == {DAYS[62]} and "'area' had not changed" in warnings[0]
    assert rows.features[:, result.inputs.schema.origins.index("area")].tolist() == [
        100.5,
        201,
        999,
        402,
    ]

    result, warnings = updated(result, new.assign(day=DAYS[62])[::2], np.ones(4))
    assert "'open' no longer follows the time" in warnings[0]
    with pytest.raises(InputError, match="needs 'open'"):
        future_rows(result, 1)
    with pytest.raises(InputError, match="steps after every other time"):
        updated(result, new.assign(day=DAYS[700]), np.ones(len(new)))


WEEKS = pd.date_range("2022-01-03", "2023-05-01", freq="W-MON")
NEXT_WEEK = panel(["08.05.2023"])


@pytest.fixture(scope="module")
def weekly():
    return unsearched(panel(WEEKS.strftime("%d.%m.%Y")), time_order="day", horizon="4 steps")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (panel(pd.date_range("2023-05-08", periods=7)), "7 times within one week"),
        (panel(["05/08/2023"]), "'05/08/2023' .* may be day or month first"),
        (NEXT_WEEK.assign(day=["08.05.2023"] * 2 + ["08.05.2024"]), "most have none after"),
        (panel(["soon"]), "every row has no time"),
    ],
)
def test_a_slip_that_would_spoil_later_forecasts_is_refused(weekly, rows, message):
    with pytest.raises(InputError, match=message):
        updated(weekly, rows, np.ones(len(rows)))


@pytest.mark.parametrize(
    ("rows", "start", "message"),
    [
        (panel([20230508]), "15.05.2023", "uses no past values"),
        (panel(["2023-08-07"]), "14.08.2023", "no series has a row between 01.05.2023 and 07.08"),
        (pd.concat([NEXT_WEEK] * 2), "15.05.2023", "6 rows give different targets"),
        (panel(["08.05.2023"], ["North", None]), "15.05.2023", "no series are left out (1 of"),
    ],
)
def test_a_doubtful_update_is_taken_with_a_warning(weekly, rows, start, message):
    result, warnings = updated(weekly, rows, np.arange(1.0, len(rows) + 1))
    assert message in warnings[0]
    assert future_rows(result, 1).labels["day"].tolist() == [start] * 3


def test_a_saturday_does_not_pass_for_the_next_business_day():
    result = unsearched(panel(pd.bdate_range(end="2023-03-23", periods=60)), time_order="day")
    result, warnings = updated(result, panel(["2023-03-24", "2023-03-25"]), np.ones(6))
    assert "weekdays that the fit lacked are left out (3 of them)" in warnings[0]
    assert set(future_rows(result, 1).labels["day"]) == {pd.Timestamp("2023-03-27")}


def test_a_forecast_warns_if_the_zeros_may_have_been_left_out():
    X = panel()
    assert not future_rows(unsearched(X, time_order="day"), 1).warnings
    sold = X[(X.index % 5 > 1) | (X["day"] == DAYS[69])]
    warnings = future_rows(unsearched(sold, time_order="day", series="store"), 1).warnings
    assert "38% of the series' periods had no row" in warnings[0]


@pytest.mark.parametrize(("name", "keys"), [("area", {"region", "kind"}), ("sku", {"sku"})])
def test_an_amount_does_not_name_the_series_where_other_columns_do(name, keys):
    X = panel(stores=(300, 450, 800, 920)).drop(columns="area")
    X = X.assign(region=X["store"] < 500, kind=np.where(X["store"] % 100, "mall", "street"))
    assert set(unsearched(X.rename(columns={"store": name})).inputs.series.keys) == keys


def test_a_model_without_lags_keeps_no_name_of_a_short_series():
    X = pd.concat([panel(), panel(DAYS[67:70], ["Jo Doe"])], ignore_index=True)
    result = unsearched(X, time_order="day", series="store")
    assert "Jo Doe" not in result.inputs.series.cells["store"]
    assert "too few rows" in future_rows(result, 1).warnings[0]
    kept = unsearched(X, time_order="day", series="store", keep_rows=True)
    assert "Jo Doe" in set(future_rows(kept, 1).labels["store"])


@pytest.mark.parametrize("periods", [0, -1, 2.5, "8", True, None, 10**6, 10**30])
def test_periods_must_be_a_count_within_reach(periods):
    with pytest.raises(InputError, match=r"give a whole number|too many"):
        future_rows(unsearched(panel(), time_order="day"), periods)


def test_a_horizon_that_is_passed_is_named():
    result = unsearched(panel(), time_order="day", horizon="5 steps")
    assert not future_rows(result, 5).warnings
    assert 'horizon="6 steps"' in future_rows(result, 6).warnings[0]


@given(
    st.lists(st.tuples(st.integers(0, 1), st.integers(-9, 9)), min_size=1, unique=True),
    st.integers(1, 4),
    st.integers(-9, 10),
)
def test_the_seasonal_lag_matches_a_plain_search(cells, season, origin):
    values = {cell: float(hash(cell) % 97) for cell in cells}
    codes, steps = np.array(cells, dtype=float).T
    observations = Observations.of(codes[:, None], steps, np.array(list(values.values()))[:, None])
    series = observations.index(np.array([[cells[0][0]]], dtype=float))
    own = {
        step: value
        for (code, step), value in values.items()
        if code == cells[0][0] and step < origin
    }
    changes = [
        abs(value - own[step - season]) for step, value in own.items() if step - season in own
    ]
    np.testing.assert_allclose(
        seasonal_changes(observations, season, origin)[series, 0], np.mean(changes or [np.nan])
    )
    last = max(own, default=0)
    aligned = [step for step in own if (12 - step) % season == 0 and step > last - 4 * season]
    found = seasonal_naive(observations, 0, season, series, np.array([12.0]), np.array([origin]))
    np.testing.assert_equal(found[0], own.get(max(aligned, default=last), np.nan))
