"""Pipelines of `dsge` that earlier releases saved under earlier releases of scikit-learn.

Each model is a vote of every component of one kind, so a change in any shows in its predictions.
`ede3314` wrote those of format 1 and `542541a` those of format 2. Never renew them.
"""

import lzma
import pickle
import sys
import tarfile
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor
from support import ROOT

from timeboxml import AutoClassifier, AutoRegressor
from timeboxml.compat import VERSION

STORED = ROOT / "tests/stored"


@pytest.mark.parametrize("packed", sorted((STORED / "dsge").iterdir()), ids=lambda path: path.name)
def test_every_component_keeps_its_predictions_also_when_saved_again(packed, tmp_path):
    if tuple(map(int, packed.name.partition("sklearn")[2].split(".")[:2])) > VERSION:
        pytest.skip("pickles are migrated only to later releases")
    with tarfile.open(packed) as archive:
        for member in archive:
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    X, frame = np.load(tmp_path / "X.npy"), pd.read_csv(tmp_path / "frame.csv")
    inputs = {"steps": frame, "binary": frame, "labels": sparse.csr_matrix(X)}
    files = [*tmp_path.glob("*.timebox"), *tmp_path.glob("*.pickle")]
    assert len(files) >= 4
    for path in files:
        kind = AutoRegressor if path.stem == "regression" else AutoClassifier
        with warnings.catch_warnings():
            dumped = path.suffix == ".pickle"
            warnings.simplefilter("ignore" if dumped else "error", UserWarning)
            model = pickle.loads(path.read_bytes()) if dumped else kind.load(path)
        model.save(tmp_path / "again")
        for opened in (model, kind.load(tmp_path / "again")):
            predicted = getattr(opened, "predict_proba", opened.predict)(inputs.get(path.stem, X))
            np.testing.assert_allclose(predicted, np.load(path.with_suffix(".npy")), atol=1e-7)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_dump_of_format_1_leaves_scikit_learn_as_it_was_even_if_it_is_damaged():
    dump = lzma.decompress((STORED / "1/voting.pickle.xz").read_bytes())
    tree = type(DecisionTreeRegressor().fit([[0]], [0]).tree_)
    pickle.loads(dump)
    assert sys.modules[tree.__module__].Tree is tree
    with pytest.raises((pickle.UnpicklingError, EOFError)):
        pickle.loads(dump[: len(dump) // 2])
    assert sys.modules[tree.__module__].Tree is tree
