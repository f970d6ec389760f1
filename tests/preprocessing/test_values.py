"""Decisions about values that the cells' spelling alone does not settle."""

import numpy as np
import pandas as pd
import pytest

from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.schema.schema import fit_schema

ROWS = 400


def noise(rows=ROWS, seed=1):
    return np.random.default_rng(seed).normal(size=rows)


def fitted(columns, **options):
    reading = Reading()
    encoded = fit_schema(pd.DataFrame(columns), reading, **options)
    return encoded.schema, encoded.matrix, reading.warnings()


def replayed(schema, columns):
    reading = Reading()
    return schema.encode(pd.DataFrame(columns), reading), reading.warnings()


@pytest.mark.parametrize(
    ("spellings", "effects", "levels"),
    [
        (["mW", "MW", "kW"], [0, 1, 0], 3),
        (["low", "Low", "high"], [0, 1, 0], 3),
        (["low", "Low", "LOW ", "high"], [0, 0, 0, 5], 2),
        (["iPhone", "iphone", "New york", "New York"], [0, 0, 3, 3], 2),
        (["kLm", "KlM", "zzT", "ZZt"], [0, 0, 0, 0], 4),
    ],
)
def test_case_parts_levels_only_where_the_data_shows_it(spellings, effects, levels):
    level = np.arange(ROWS) % len(spellings)
    columns = {"c": np.array(spellings)[level]}
    schema, matrix, _ = fitted(columns, target=np.array(effects)[level] + noise())
    assert len(np.unique(matrix)) == levels
    np.testing.assert_array_equal(replayed(schema, columns)[0], matrix)


@pytest.mark.parametrize("spelt", [float, str])
def test_codes_count_as_missing_and_one_message_says_so(spelt):
    missing = np.arange(ROWS) % 10 == 0
    codes = {"a": -999, "b": 9999, "c": 1e160}
    columns = {n: [*map(spelt, np.where(missing, code, noise()))] for n, code in codes.items()}
    schema, matrix, (message,) = fitted(columns)
    np.testing.assert_array_equal(np.isnan(matrix).T, [missing] * 3)
    assert all(part in message for part in ("-999", "9999", "'c'", "40 of"))
    np.testing.assert_array_equal(replayed(schema, columns)[0], matrix)


def test_a_code_first_seen_at_predict_is_missing_unless_a_count_could_reach_it():
    schema = fitted({"a": np.arange(ROWS) % 30})[0]
    matrix, (message,) = replayed(schema, {"a": [3, -999, 1e300, 99, 7]})
    np.testing.assert_array_equal(matrix[:, 0], [3, np.nan, np.nan, 99, 7])
    assert "-999" in message


def test_a_column_declared_a_number_keeps_its_codes():
    columns = {"a": np.append(noise(), -999)}
    schema, matrix, messages = fitted(columns, types={"a": "number"})
    assert (matrix[-1, 0], replayed(schema, columns)[0][-1, 0], messages) == (-999, -999, [])


def test_new_levels_of_all_columns_are_told_in_one_message():
    old = [f"shop {n % 40}" for n in range(ROWS)]
    schema = fitted(dict.fromkeys("abcdefghijkl", old))[0]
    new = {**dict.fromkeys("abcdefghijkl", ("store", *old[1:])), "d": ["mall"] * 9 + old[9:]}
    (message,) = replayed(schema, new)[1]
    assert message.startswith("'mall' in the column 'd'")
    assert "'a' (1 of 400, such as 'store')" in message and message.endswith("2 more")


@pytest.mark.parametrize(
    ("name", "target", "kept"),
    [
        ("day", np.arange(ROWS) / 200 + noise(), True),
        ("id", np.arange(ROWS) / 200 + noise() > 1, True),
        ("day", np.sin(np.arange(ROWS) / 4) + noise() / 2, True),
        ("day", np.cumsum(noise() ** 2), True),
        ("day", noise(), False),
        ("day", None, False),
        # The table was sorted by its target, and then numbered.
        ("n", np.repeat([2, 0, 1, 3], ROWS // 4), False),
        ("id", np.sort(noise()), False),
    ],
)
def test_a_row_counter_is_kept_only_if_it_predicts(name, target, kept):
    schema = fitted({name: np.arange(ROWS), "x": noise(seed=2)}, target=target)[0]
    assert (name in schema.used) == kept


@pytest.mark.parametrize(
    ("made", "dtype"),
    [
        (lambda start, step: (start, start + 1e-5 * step), np.float64),
        (lambda start, step: (start, 1000 + 1e-4 * step), np.float64),
        (
            lambda start, step: (
                ordered := pd.Timestamp("2024") + pd.to_timedelta(start * 300, "D"),
                ordered + pd.to_timedelta(step * 60, "s"),
            ),
            np.float64,
        ),
        (lambda start, step: (start, start), np.float32),
        (lambda start, step: (start, 100_000 + step.round()), np.float32),
    ],
)
def test_a_large_matrix_keeps_small_differences(made, dtype):
    frame = pd.DataFrame(np.random.default_rng(0).random((100_000, 10)))
    frame[0], frame[1] = made(frame[0], frame[1])
    assert fitted(frame)[1].dtype == dtype
