"""Preparing a table by a deadline, on a clock that moves with the work that is done."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from timeboxml.preparation.duplicates import with_duplicates_grouped
from timeboxml.preparation.prepare import prepare
from timeboxml.preparation.request import Request
from timeboxml.preprocessing.schema import categories, column_types, plain_numbers
from timeboxml.preprocessing.schema.cells import Cells
from timeboxml.preprocessing.schema.dates import Date
from timeboxml.preprocessing.schema.numbers import Number
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.schema.schema import fit_schema
from timeboxml.preprocessing.schema.texts import LONGEST_TEXT, Text
from timeboxml.runtime.clock import now, using_clock
from timeboxml.validation.table import values_of

RANDOM = np.random.default_rng


@pytest.fixture
def costing(monkeypatch):
    """Stop the clock, except that each call of a function takes the seconds that `cost` gives."""
    time = [0.0]

    def set_cost(owner, name, cost):
        function = getattr(owner, name)

        def charged(*arguments, **options):
            time[0] += cost(*arguments)
            return function(*arguments, **options)

        monkeypatch.setattr(owner, name, charged)

    with using_clock(lambda: time[0]):
        yield set_cost


def texts(rows, seed):
    words = RANDOM(seed).choice([f"word{letter} " for letter in "abcdefghij"], (5, rows))
    return words.astype(object).sum(axis=0)


def assert_replays(prepared, X):
    again = prepared.inputs.schema.encode(X.iloc[prepared.positions], Reading())
    np.testing.assert_allclose(prepared.problem.features, values_of(again), rtol=1e-6)


def omissions(prepared):
    [said] = [warning for warning in prepared.warnings if "no time" in warning]
    return said


@pytest.mark.parametrize(("owner", "name"), [(column_types, "kind_of"), (Text, "fit")])
def test_costly_columns_are_left_out_and_cheap_ones_are_kept(costing, owner, name):
    X = pd.DataFrame({f"q{n}": texts(60, n) for n in range(40)})
    X.insert(20, "x", RANDOM(0).normal(size=60))
    X.insert(21, "town", ["a", "b", "c"] * 20)
    costing(owner, name, lambda *_: 0.25)
    prepared = prepare(X, RANDOM(1).normal(size=60), Request(deadline=4))
    schema = prepared.inputs.schema
    assert 2.5 < now() <= 4.5 and {"x", "town", "q0", "q39"} <= set(schema.used)
    assert f"{42 - len(schema.used)} columns are left out" in omissions(prepared)
    assert schema.describe().loc["q20", "reason"] == "no time"
    assert_replays(prepared, X[list(schema.used)])


def test_without_a_deadline_the_clock_decides_nothing(costing):
    X, y = pd.DataFrame({f"q{n}": texts(600, n) for n in range(3)}), RANDOM(1).normal(size=600)
    quick = prepare(X, y, Request())
    for owner, name in ((column_types, "kind_of"), (Text, "fit"), (Text, "encode")):
        costing(owner, name, lambda *_: 1e6)
    slow = prepare(X, y, Request())
    np.testing.assert_array_equal(slow.problem.features, quick.problem.features)
    assert slow.warnings == quick.warnings


def test_the_columns_that_the_user_names_are_never_left_out(costing):
    X = pd.DataFrame(RANDOM(0).choice(["a", "b"], (60, 30))).add_prefix("c")
    X.insert(15, "day", [f"2024-01-{1 + n // 2:02}" for n in range(60)])
    X.insert(15, "shop", ["the northern shop", "the southern shop"] * 30)
    X.insert(15, "price", [f"{n % 7} dollars" for n in range(60)])
    costing(column_types, "kind_of", lambda *_: 10)
    request = Request(time_order="day", series="shop", monotone={"Price": 1}, deadline=1)
    prepared = prepare(X, RANDOM(1).normal(size=60), request)
    assert list(prepared.inputs.schema.used) == ["price", "shop", "day"]


def test_of_too_many_levels_the_commonest_are_kept_with_every_row(costing):
    users = [f"u{n}" for n in [*range(20_000), *range(20_000), *[19_999] * 5]]
    X = pd.DataFrame({"user": [*users, None]})
    costing(categories, "_hash", lambda *_: 1e-4)
    y = RANDOM(0).normal(size=len(X))
    prepared = prepare(X, y, Request(column_types={"user": "category"}, deadline=3))
    codes = prepared.problem.features[:, 0]
    assert (
        now() < 3 and len(codes) == len(X) and "commonest values of 'user'" in omissions(prepared)
    )
    assert list(prepared.inputs.schema.columns[0].levels) == ["u19999"] and np.isnan(codes[-1])
    assert 10_000 < np.sum(codes >= 0) < 20_000 and (codes[:20_000] == codes[20_000:40_000]).all()


def test_rows_are_encoded_in_rounds_that_end_in_time(costing):
    X = pd.DataFrame({"x": np.arange(20_000) / 2})
    X["day"] = (np.datetime64("2020-01-01") + RANDOM(0).integers(0, 999, len(X))).astype(str)
    costing(Date, "encode", lambda _, cells, *rest: 1e-3 * len(cells))
    prepared = prepare(X, X["x"].to_numpy(), Request(deadline=5))
    assert 4 < now() <= 5 and f"{prepared.problem.rows:,} of 20,000 rows" in omissions(prepared)
    np.testing.assert_array_equal(prepared.problem.target.values, prepared.problem.features[:, 0])
    assert_replays(prepared, X)


def test_a_sample_of_a_long_table_keeps_its_targets_weights_and_groups(costing, monkeypatch):
    monkeypatch.setattr("timeboxml.preparation.row_limit._PREPARED_ROW_SECONDS", 1e-3)
    x = np.arange(5000) / 2
    X, y = pd.DataFrame({"x": x}), np.where(x % 5 == 0, np.nan, x)
    request = Request(sample_weight=x + 1, groups=[f"g{int(v) % 9}" for v in x], deadline=2)
    prepared = prepare(X, y, request)
    problem, kept = prepared.problem, x[prepared.positions]
    assert "699 of 5,000 rows" in omissions(prepared) and kept[0] < 10 and kept[-1] > 2490
    np.testing.assert_array_equal(problem.features[:, 0], kept)
    np.testing.assert_array_equal(problem.target.values, kept)
    np.testing.assert_allclose(problem.weights, (kept + 1) / (kept + 1).mean())
    np.testing.assert_array_equal(
        problem.groups, pd.factorize(problem.groups)[1][pd.factorize(kept // 1 % 9)[0]]
    )


def test_lists_that_are_too_long_for_even_a_few_rows_are_left_out(costing):
    X = pd.DataFrame({"x": RANDOM(0).normal(size=20)})
    X["vector"] = [f"[{n}.5{', 0.5' * 50_000}]" for n in range(20)]
    prepared = prepare(X, RANDOM(1).normal(size=20), Request(deadline=0.6))
    assert "1 column is left out ('vector')" in omissions(prepared)


def test_only_the_start_of_a_huge_text_is_read():
    column = fit_schema(pd.DataFrame({"q": texts(60, 0)}), Reading()).schema.columns[0]
    start = "worda " * LONGEST_TEXT
    one, other = column.encode(Cells(pd.Series([start, f"{start} wordb"]), "q"), Reading())
    np.testing.assert_array_equal(one, other)


NUMBERS = st.sampled_from(
    [
        *([0, 1], [-1, 0, 1], [-1, 20, 21, 22], [1, 2, 3, -999], [3.5, 4, 999.9], [1, 2, 3, 1e160]),
        *([math.nan], [math.nan, 2.5], [math.inf, 1], range(100), range(40_000, 41_000), None),
    ]
)


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.sampled_from(["c", "id_", "date_"]), NUMBERS), max_size=8), st.booleans()
)
def test_numbers_in_bulk_are_typed_as_they_are_one_by_one(columns, as_objects):
    frame = pd.DataFrame({"x": RANDOM(0).normal(size=40)})
    for at, (name, values) in enumerate(columns):
        frame[f"{name}{at}"] = RANDOM(at).choice(values, 40) if values else np.arange(40)
    frame = frame.astype(object) if as_objects else frame
    bulk = fit_schema(frame, bulk_reading := Reading())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plain_numbers, "_LONGEST_BATCHED", 0)
        single = fit_schema(frame, single_reading := Reading())
    assert bulk.schema == single.schema and bulk_reading.warnings() == single_reading.warnings()
    np.testing.assert_array_equal(bulk.matrix, single.matrix)


@given(
    st.integers(0, 10**14),
    st.sampled_from([("${}", 1), ("({})", -1), ("-€ {}", -1), ("{}%", 0.01)]),
)
def test_a_written_amount_is_the_float_nearest_to_it(cents, form):
    cells = Cells(pd.Series([form[0].format(f"{cents // 100:,}.{cents % 100:02}")]), "c")
    expected = float(f"{cents}e-4") if form[1] == 0.01 else form[1] * float(f"{cents}e-2")
    assert Number(grouped=True).encode(cells, Reading())[0, 0] == expected


def test_an_impossible_date_does_not_spoil_those_that_are_converted_with_it():
    days = ["31/01/2024 8:05", "31/02/2024", "2024-01-31T08:05:00Z", "2024-01-31T09:05+01:00"]
    encoded = Date("dmy", "UTC").encode(Cells(pd.Series(days), "c"), Reading())
    np.testing.assert_allclose(encoded[:, 6], [8 + 5 / 60, np.nan, 8 + 5 / 60, 8 + 5 / 60])


def test_wide_rows_that_differ_only_in_the_order_of_two_values_are_no_duplicates():
    rows = np.tile(RANDOM(0).normal(size=(30, 5000)), (2, 1))
    rows[-1, -2:] = rows[-1, :-3:-1].copy()
    assert with_duplicates_grouped(rows, None).tolist() == [*range(30), *range(29), 30]
