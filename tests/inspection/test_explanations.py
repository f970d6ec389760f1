import numpy as np
import pytest
from scipy.sparse import csr_matrix

from timeboxml.inspection.columns import Layout, dense
from timeboxml.inspection.explanations import FEWEST_HUBS, Explainer

COLUMNS = 20
X, REFERENCE = np.split(np.random.default_rng(0).normal(size=(232, COLUMNS)), [200])
OUTPUTS = np.arange(len(X)) % 2


def explained(function, form=np.asarray):
    counts = []

    def predict(rows):
        counts.append(rows.shape[0])
        return function(dense(rows, np.arange(COLUMNS)))[:, None] * [1, -2]

    explainer = Explainer(predict, Layout(COLUMNS, None), form(REFERENCE), np.arange(COLUMNS))
    values = explainer.contributions(form(X), OUTPUTS).to_numpy()
    return values / np.array([1, -2])[OUTPUTS, None], sum(counts) / len(X)


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
def test_an_additive_model_gets_its_exact_values_from_few_predictions(form):
    values, predictions = explained(lambda rows: np.square(rows).sum(axis=1), form)
    np.testing.assert_allclose(values, X**2 - np.mean(REFERENCE**2, axis=0), atol=1e-9)
    assert predictions < 1.05 * FEWEST_HUBS * (COLUMNS + 1)


def test_an_interaction_is_shared_and_the_values_add_up():
    def product(rows):
        return rows[:, 3] * rows[:, 7]

    values = explained(product)[0]
    np.testing.assert_allclose(values.sum(axis=1), product(X) - product(REFERENCE).mean())
    assert not np.delete(values, [3, 7], axis=1).any()
    assert np.corrcoef(values[:, 3], product(X))[0, 1] > 0.8
