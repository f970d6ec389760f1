"""A model tells where it comes from, and a timed search gives the same model again."""

import copy
import hashlib
import json
import lzma
import pickle
from datetime import datetime, timezone

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import ROOT, cli_in_process, toy

from timeboxml import AutoClassifier, AutoRegressor, __version__

OPTIONS = {"max_trials": 1, "cv": 2, "n_jobs": 1}
FLAGS = ["--max-trials", 1, "--cv", 2, "--cores", 1]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, (X, y) = tmp_path_factory.mktemp("info"), toy(200)
    table = pd.DataFrame({"id": range(200), "size": X[:, 0].round(3), "y": y})
    table.assign(town=np.where(X[:, 1] > 0, "Ulm", "Graz")).to_csv(folder / "t.csv", index=False)
    cli_in_process("fit", folder / "t.csv", "--target", "y", *FLAGS, "-o", folder / "m")
    return folder


def test_the_command_python_and_onnx_tell_the_same(folder):
    model = AutoClassifier.load(folder / "m")
    info = model.info()
    assert json.loads(cli_in_process("info", folder / "m", "--json").stdout) == info
    assert (datetime.now(timezone.utc) - datetime.fromisoformat(info["fitted_at"])).days == 0
    assert (
        info["versions"]["timeboxml"] == __version__ and info["versions"]["numpy"] == np.__version__
    )
    assert (info["rows"], info["options"]["cv"], info["targets"]) == (200, 2, ["y"])
    assert info["file_digest"] == hashlib.sha256((folder / "t.csv").read_bytes()).hexdigest()
    types = {column["name"]: column["type"] for column in info["columns"]}
    assert types == {"id": "ignore", "size": "number", "town": "category"}
    assert [member["model"] for member in info["members"]] == list(model.ensemble_["model"])
    text = cli_in_process("info", folder / "m").stdout
    assert info["data_digest"] in text and "left out (identifier): id" in text
    pytest.importorskip("onnx")
    model.threshold_ = 0.25
    metadata = {entry.key: entry.value for entry in model.to_onnx().metadata_props}
    assert json.loads(metadata["timeboxml.info"]) == {**info, "thresholds": [0.25]}


def test_the_digest_follows_the_rows_and_not_the_entry_point(folder):
    table, model = pd.read_csv(folder / "t.csv"), AutoClassifier.load(folder / "m")
    first, y = model.info()["data_digest"], table.pop("y")

    def digest(X, y, **more):
        return AutoClassifier(**OPTIONS).fit(X, y, **more).info()["data_digest"]

    assert digest(table, y) == first
    others = [
        digest(table.assign(size=table["size"].mask(table.index == 7, 9.0)), y),
        digest(table, y.mask(y.index == 7, 1 - y)),
        digest(table, y, sample_weight=1 + y),
        digest(sparse.csr_matrix(table[["size"]]), y),
    ]
    assert len({first, *others}) == 5
    assert model.refit(table[:150], y[:150]).info()["rows"] == 150 and model.info()["refitted"]


@pytest.mark.parametrize(
    "name", ["1/binary.timebox.xz", "2/py39/quantity.zip", "2/py39/sparse.zip"]
)
def test_an_older_model_shows_what_it_knows(name, tmp_path):
    content = (ROOT / "tests/stored" / name).read_bytes()
    (tmp_path / "m").write_bytes(lzma.decompress(content) if name.endswith("xz") else content)
    info = json.loads(cli_in_process("info", tmp_path / "m", "--json").stdout)
    assert info["fitted_at"] is info["data_digest"] is None
    assert info["members"] and info["column_count"] and "timeboxml" in info["versions"]
    assert "not recorded" in cli_in_process("info", tmp_path / "m").stdout


def test_a_repeatable_refit_gives_last_months_model_again(tmp_path):
    X, _ = toy(300)
    y = X[:, 0] * X[:, 1] + X[:, 2]
    model = AutoRegressor(60, max_trials=3, cv=2, n_jobs=1).fit(X[:200], y[:200])
    last_month = model.refit(X[:200], y[:200], repeatable=True).predict(X)
    model.refit(X, y, repeatable=True).save(tmp_path / "m")
    model = AutoRegressor.load(tmp_path / "m").set_params(time_budget=0.001)
    assert not np.allclose(model.predict(X), last_month)
    model.refit(X[:200], y[:200], repeatable=True)
    np.testing.assert_array_equal(model.predict(X), last_month)


def test_a_warm_start_goes_on_and_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    X, y = toy()
    model = AutoClassifier(**OPTIONS, warm_start=True)
    first = model.fit(X, y).history_
    second = model.set_params(max_trials=2).fit(X, y).history_
    assert list(second["detail"] == "from an earlier fit") == [True, False, False]
    assert second["score"][0] == first["score"][0] and len(set(map(str, second["settings"]))) == 3
    assert str(tmp_path).encode() not in pickle.dumps(model) and model.checkpoint is None
    # On other rows no trial holds, but the members lead.
    leader = model.ensemble_["family"][0]
    third = model.set_params(max_trials=1).fit(X[:100], y[:100]).history_
    assert list(third["family"]) == [leader] and third["detail"][0] != "from an earlier fit"
    assert len(list(tmp_path.iterdir())) == 1
    del model
    assert not list(tmp_path.iterdir())


def test_a_warm_start_without_trials_begins_with_the_members():
    X, _ = toy()
    y = X[:, 0] + X[:, 1]
    model = AutoRegressor(**{**OPTIONS, "max_trials": 5}).fit(X, y)
    leader = model.ensemble_["family"][0]
    assert leader != model.history_["family"][0]
    model = copy.deepcopy(model).set_params(warm_start=True, max_trials=1)
    assert list(model.fit(X, y).history_["family"]) == [leader]
    with pytest.warns(UserWarning, match="warm_start begins a new search"):
        model.fit(X[:, :2], y)
