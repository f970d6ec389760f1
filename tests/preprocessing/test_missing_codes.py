import sys

import numpy as np
import pytest

from timeboxml.preprocessing.schema.missing_codes import coded_columns, is_code, missing_codes

RANDOM = np.random.default_rng(0)
NEAR_20, AGES = RANDOM.normal(20, 3, 300), np.arange(18.0, 91)
INCOMES = RANDOM.lognormal(10, 1, 300)


@pytest.mark.parametrize(
    ("usual", "codes"),
    [
        (NEAR_20, (-999,)),
        (NEAR_20 - 20, (-9999, -999.9, 999)),
        (NEAR_20, (-sys.float_info.max, -99, 1e160)),
        (INCOMES, (-999,)),
        (INCOMES, (9.96921e36,)),
        (AGES, (-1, 998, 999)),
        ([1, 2, np.nan, np.inf], (99,)),
    ],
)
def test_codes_are_found(usual, codes):
    values = np.append(usual, codes)
    assert missing_codes(values) == codes
    assert is_code(values, codes).sum() == len(codes)


@pytest.mark.parametrize(
    "values",
    [
        np.append(AGES, 99),
        np.arange(1000),
        np.arange(-999, 5),
        [-1, 0, 1],
        [-1, 1],
        np.arange(-1, 30),
        [9, 19, 49, 99, 999],
        [0, 999],
        INCOMES * 1e30,
        np.append(INCOMES * 1e30, [0, 1]),
        10.0 ** np.arange(40),
        np.append(NEAR_20, 5000),
        [np.nan],
        [np.inf],
    ],
)
def test_real_values_are_kept(values):
    assert missing_codes(np.array(values, dtype=float)) == ()


def test_a_code_in_single_precision_is_given_as_written():
    matrix = np.column_stack([NEAR_20, np.append(NEAR_20[1:], -999.9)]).astype(np.float32)
    assert coded_columns(matrix) == {1: (-999.9,)}
