import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn import metrics

from timeboxml.errors import InputError
from timeboxml.metrics.scores import (
    CLASSIFICATION_METRICS,
    REGRESSION_METRICS,
    canonical_metric,
    score,
)

# The expected values are the output of ChaLearn's own scoring library.
CASES = json.loads(Path(__file__).with_name("challenge_values.json").read_text())
WHERE_THE_ORIGINAL_IS_NOT_FINITE = {"auc_no_negative": 0.0, "r2_constant_solution": 0.0}
labels = arrays(float, (12, 1), elements=st.sampled_from([0, 1])).filter(lambda y: 0 < y.sum() < 12)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_agrees_with_the_challenge(case):
    solution, prediction = (np.array(case[key], dtype=float) for key in ("solution", "prediction"))
    value = score(case["metric"], solution, prediction, multiclass="multiclass" in case["task"])
    assert value == pytest.approx(
        WHERE_THE_ORIGINAL_IS_NOT_FINITE.get(case["id"], case["expected"]), abs=1e-8
    )


@given(labels, arrays(float, (12, 1), elements=st.floats(0, 1)))
def test_agrees_with_scikit_learn(y, p):
    expected = {
        "auc_metric": 2 * metrics.roc_auc_score(y, p) - 1,
        "bac_metric": 2 * metrics.balanced_accuracy_score(y, p >= 0.5) - 1,
        "acc_metric": 2 * metrics.accuracy_score(y, p >= 0.5) - 1,
        "r2_metric": metrics.r2_score(y, p),
    }
    assert {name: score(name, y, p, multiclass=False) for name in expected} == pytest.approx(
        expected
    )


@given(labels, arrays(float, (12, 1)), st.sampled_from(CLASSIFICATION_METRICS + REGRESSION_METRICS))
def test_any_prediction_gets_a_storable_score_and_the_truth_gets_1(y, p, metric):
    assert -1e10 < score(metric, y, p, multiclass=False) <= 1 + 1e-9
    assert score(metric, y, y, multiclass=False) == pytest.approx(1)


def test_kit_spellings():
    assert [canonical_metric(n) for n in ("bac_multiclass", "AUC_binary", "abs_regression")] == [
        "bac_metric",
        "auc_metric",
        "a_metric",
    ]
    with pytest.raises(InputError, match="unknown metric"):
        canonical_metric("f1_weighted")
