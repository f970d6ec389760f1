import pickle
from dataclasses import replace

import numpy as np
import pytest
from support import SAMPLE_NAMES, sample_problem, toy, toy_problem

from timeboxml.learn.boosters import MOST_ROUNDS
from timeboxml.learn.codes import Codes
from timeboxml.learn.fold_fitting import fit_family
from timeboxml.learn.growth import Allowance
from timeboxml.learn.splits import all_rows, folds
from timeboxml.learn.traits import Traits
from timeboxml.search.portfolio import portfolio_candidates

DENSE = ("otherwise", "wide", "many levels", "chronological", "large and wide", "small and wide")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SAMPLE_NAMES)
def test_every_model_of_every_portfolio_learns_and_replays_its_view(samples, name):
    problem = sample_problem(samples, name, rows=300)
    problem = replace(
        problem,
        features=Codes.fit(problem.features, problem.categorical).transform(problem.features),
    )
    split, traits = folds(problem, 3)[0], Traits.of(problem)
    candidates = {
        (candidate.family, *map(candidate.values.get, ("view", "keep", "components"))): candidate
        for portfolio in (["sparse"] if problem.is_sparse else DENSE)
        for has_lightgbm in (True, False)
        for candidate in portfolio_candidates(portfolio, traits, has_lightgbm)
    }
    truth, ranking = problem.target.take(split.score).matrix(), None
    for candidate in candidates.values():
        settings = {**candidate.values, "rounds": 12}
        fold = fit_family(problem, candidate.family, settings, split, ranking, Allowance(), 1e9)
        ranking = fold.ranking if ranking is None else ranking
        replayed = pickle.loads(fold.model).predict(problem.features[split.score])
        np.testing.assert_allclose(replayed, fold.prediction, atol=1e-5, err_msg=str(candidate))
        assert np.corrcoef(replayed.ravel(), truth.ravel())[0, 1] > 0.05, candidate
        refit = fit_family(
            problem,
            candidate.family,
            {**settings, "rounds": 2},
            all_rows(problem),
            ranking,
            Allowance(),
            1e9,
        )
        assert refit.rounds <= 2


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", ["lightgbm", "hist_boosting"])
def test_boosting_stops_once_the_classes_are_separated(family):
    X, y = toy()
    problem = toy_problem(X + 20 * y[:, None], y)
    settings = {"rate": 0.1, "leaves": 8, "leaf_rows": 5, "columns": 1.0, "l2": 1}
    fold = fit_family(problem, family, settings, folds(problem, 3)[0], None, Allowance(), 1e9)
    assert 10 < fold.rounds < MOST_ROUNDS / 2
