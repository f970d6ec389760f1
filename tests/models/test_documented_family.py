"""The example of CONTRIBUTING.md, as it is written there."""

import re
import sys
from dataclasses import dataclass
from types import ModuleType

from sklearn.metrics.pairwise import pairwise_kernels
from support import ROOT, toy

from timeboxml import AutoClassifier, tags
from timeboxml.arrays import Array, Matrix
from timeboxml.models import family
from timeboxml.models.registry import FAMILIES
from timeboxml.search.proposer import Candidate


def test_the_example_family_joins_a_fit_and_a_saved_model(monkeypatch, tmp_path, one_fold):
    page = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")
    source = re.search(r"## Adding a family.*?```python\n(.*?)```", page, re.DOTALL)[1]
    module = ModuleType("centroids")
    vars(module).update({**vars(family), "__name__": "centroids"}, tagged=tags.tagged)
    vars(module).update(
        dataclass=dataclass, Array=Array, Matrix=Matrix, pairwise_kernels=pairwise_kernels
    )
    monkeypatch.setitem(sys.modules, "centroids", module)
    # So that the tag is taken back afterwards.
    monkeypatch.setitem(tags.CLASS_OF_TAG, "centroids", type("Centroids", (), {}))
    exec(source, vars(module))  # noqa: S102
    monkeypatch.setitem(FAMILIES, "centroids", module.CENTROIDS)
    listed = [Candidate.of("centroids", {"view": "scaled"})]
    monkeypatch.setattr("timeboxml.strategies.auto.portfolio_candidates", lambda *_: listed)
    # The other processes of a fit could not import the example.
    monkeypatch.setattr("timeboxml.strategies.run._runs_inline", lambda *_: True)
    AutoClassifier(max_trials=1, n_jobs=1).fit(*toy()).save(tmp_path / "model")
    model = AutoClassifier.load(tmp_path / "model", allow_pickle=False)
    assert list(model.ensemble_["family"]) == ["centroids"] and model.score(*toy(seed=1)) > 0.8
    del tags.TAG_OF_CLASS[module.Centroids]
