import numpy as np
import pytest
from sklearn.metrics import f1_score, fbeta_score, make_scorer, mean_squared_error

from timeboxml.metrics.scorers import scorer_name, scorer_pos_label


@pytest.mark.parametrize("label", ["spam", "no, thanks", "a)", "it's", 0, np.int64(2), 1.5, True])
def test_a_scorers_positive_label_is_found_wherever_it_stands(label):
    assert scorer_pos_label(make_scorer(f1_score, pos_label=label)) == label
    assert scorer_pos_label(make_scorer(fbeta_score, pos_label=label, beta=2)) == label


@pytest.mark.parametrize(
    ("scorer", "name"),
    [
        (make_scorer(f1_score), "f1_score"),
        (make_scorer(mean_squared_error, greater_is_better=False), "neg_mean_squared_error"),
        (make_scorer(lambda truth, answer: 0), "lambda"),
        (lambda model, X, y: 0, "lambda"),
    ],
)
def test_a_scorer_is_named_after_its_function(scorer, name):
    assert (scorer_name(scorer), scorer_pos_label(scorer)) == (name, None)
