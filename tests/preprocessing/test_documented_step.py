"""The example of a feature step in CONTRIBUTING.md, as it is written there."""

import re
import sys
from types import ModuleType

import numpy as np
from stored_models import FOREST
from support import ROOT

from timeboxml import AutoRegressor, tags
from timeboxml.preprocessing import feature_sets, steps
from timeboxml.search.proposer import Candidate
from timeboxml.validation.feature import derived


def test_the_example_step_joins_a_fit_its_record_and_a_saved_model(monkeypatch, tmp_path, one_fold):
    page = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")
    source = re.search(r"## Adding a feature step.*?```python\n(.*?)```", page, re.DOTALL)[1]
    module = ModuleType("missing_counts")
    vars(module).update({**vars(steps), "__name__": "missing_counts"}, derived=derived)
    monkeypatch.setitem(sys.modules, "missing_counts", module)
    # So that the tag is taken back afterwards.
    monkeypatch.setitem(tags.CLASS_OF_TAG, "missing_count", type("MissingCount", (), {}))
    exec(source, vars(module))  # noqa: S102
    monkeypatch.setattr(
        feature_sets, "FEATURE_STEPS", [module.MISSING_COUNT, *feature_sets.FEATURE_STEPS]
    )
    listed = [Candidate.of("extra_trees", {**FOREST, "count_missing": True})]
    monkeypatch.setattr("timeboxml.strategies.auto.portfolio_candidates", lambda *_: listed)
    # The other processes of a fit could not import the example.
    monkeypatch.setattr("timeboxml.strategies.run._runs_inline", lambda *_: True)
    random = np.random.default_rng(0)
    X = np.where(random.random((400, 30)) < 0.5, np.nan, random.normal(size=(400, 30)))
    y = np.isnan(X).sum(axis=1) + 0.5
    AutoRegressor(max_trials=1, n_jobs=1).fit(X[:300], y[:300]).save(tmp_path / "model")
    model = AutoRegressor.load(tmp_path / "model", allow_pickle=False)
    assert list(model.ensemble_["model"]) == ["extra trees on the count of missing values"]
    assert model.score(X[300:], y[300:]) > 0.7
    del tags.TAG_OF_CLASS[module.MissingCount]
