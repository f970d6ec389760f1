"""The threshold is the same in Python, in the commands, in ONNX and after a refit."""

import copy
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from support import QUICK, cli_in_process

from timeboxml import AutoClassifier, AutoRegressor
from timeboxml.errors import InputError

OPTIONS = {**QUICK, "max_trials": 1, "cv": 2}
_random = np.random.default_rng(0)
X = pd.DataFrame({"age": _random.uniform(0, 80, 3000), "noise": _random.normal(size=3000)})
_is_ill = _random.random(3000) < 0.25 * (X["age"] / 80) ** 4
y = pd.Series(np.where(_is_ill, "stroke", "well"), name="fate")
FIT, NEW = slice(2000), slice(2000, None)


def recall(model, label="stroke", truth=y):
    return (model.predict(X[NEW])[truth[NEW] == label] == label).mean()


@pytest.fixture(scope="module")
def fitted():
    with pytest.warns(UserWarning, match="threshold of 0.5 finds 0% of class 'stroke'") as said:
        model = AutoClassifier(**OPTIONS).fit(X[FIT], y[FIT])
    assert f"predict uses {model.threshold_:g}" in str(said[0].message)
    return model


@pytest.fixture
def model(fitted):
    return copy.copy(fitted)


def test_by_default_a_rare_class_is_found_also_by_onnx(model):
    assert recall(model) > 0.3 and (model.predict(X) == "stroke").mean() < 0.35
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(model.to_onnx().SerializeToString())
    labels = session.run(["label"], {name: X[name].to_numpy() for name in X})[0]
    np.testing.assert_array_equal(labels, model.predict(X))


def test_a_named_metric_keeps_the_usual_threshold_and_gets_advice():
    with pytest.warns(UserWarning, match="would find .* set it with the option threshold"):
        assert AutoClassifier(metric="auc", **OPTIONS).fit(X[FIT], y[FIT]).threshold_ == 0.5


def test_a_given_threshold_is_used_in_silence():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert AutoClassifier(threshold=0.5, **OPTIONS).fit(X[FIT], y[FIT]).threshold_ == 0.5


def test_a_rare_class_among_several_is_found():
    kinds = y.mask((y == "well") & (X["noise"] > 0), "other")
    with pytest.warns(UserWarning, match="likeliest class finds .+% of class 'stroke'"):
        model = AutoClassifier(**OPTIONS).fit(X[FIT], kinds[FIT])
    assert recall(model, truth=kinds) > 0.3
    with pytest.raises(InputError, match="needs two classes"):
        model.set_threshold("recall:0.9")
    likeliest = model.classes_[model.predict_proba(X).argmax(axis=1)]
    np.testing.assert_array_equal(model.set_threshold(0.5).predict(X), likeliest)
    with pytest.warns(UserWarning, match="one threshold for all classes changes nothing"):
        model.set_threshold(0.3)


def test_a_rare_label_among_several_is_found():
    labels = np.column_stack([X["noise"] > 0, _is_ill]).astype(int)
    with pytest.warns(UserWarning, match="finds .+% of label '1'"):
        model = AutoClassifier(**OPTIONS).fit(X[FIT], labels[FIT])
    assert model.threshold_[0] == 0.5 and model.predict(X[NEW])[_is_ill[NEW], 1].mean() > 0.3
    assert model.set_threshold("recall:0.9").predict(X[NEW])[_is_ill[NEW], 1].mean() > 0.75
    assert model.thresholds_.loc[1, "recall"].iloc[0] == 1


def test_rules_choose_the_threshold(model):
    assert model.set_threshold("costs:fp=1,fn=19").threshold_ == 0.05
    assert recall(model.set_threshold("recall:0.9")) > 0.8
    chosen = model.thresholds_.set_index("threshold").loc[model.threshold_]
    assert 0.9 <= chosen["recall"] < 0.93
    with pytest.warns(UserWarning, match="no threshold has a precision of 99%"):
        model.set_threshold("precision:0.99")


def test_a_refit_and_a_clone_choose_by_the_same_rule_until_one_is_assigned(model):
    before = model.set_threshold("recall:0.9").threshold_
    assert clone(model).fit(X[FIT], y[FIT]).threshold_ == before
    assert model.refit(X, y).threshold_ != before and recall(model) > 0.8
    model.threshold_ = 0.3
    assert model.refit(X, y).refit(X, y).threshold_ == 0.3


@pytest.mark.parametrize(
    "rule",
    [
        2,
        True,
        "high",
        "recall:0",
        "recall:90",
        "f1:0.5",
        "costs:1,10",
        "costs:fp=0,fn=1",
        [],
        [0.1, 0.2],
    ],
)
def test_a_bad_rule_is_refused_before_the_search(model, rule):
    for call in (
        lambda: model.set_threshold(rule),
        lambda: AutoClassifier(threshold=rule, **OPTIONS).fit(X, y),
    ):
        with pytest.raises(InputError, match=r"^threshold (is|has) .*; give "):
            call()


def test_a_regression_takes_no_threshold():
    with pytest.raises(InputError, match="this target is numeric"):
        AutoRegressor(threshold=0.5, **OPTIONS).fit(X, X["age"] + X["noise"])


def test_the_commands_store_and_apply_a_threshold(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(fate=y)[FIT].to_csv("t.csv", index=False)

    def run(line):
        return cli_in_process(*line.split()).stdout

    def stored(name="m"):
        return AutoClassifier.load(name).threshold_

    said = run(
        "fit t.csv --target fate --max-trials 1 --cv 2 --cores 1 --threshold recall:0.9 -o m"
    )
    assert stored() == model.set_threshold("recall:0.9").threshold_ and "recall 9" in said
    assert "Precision  Recall" in run("threshold m")
    run("threshold m costs:fp=1,fn=4 -o other")
    assert stored("other") == 0.2 != stored()
    run("predict m t.csv --threshold costs:fp=1,fn=9")
    table = pd.read_csv("predictions.csv")
    assert ((table["probability_stroke"] > 0.1) == (table["fate"] == "stroke")).all()
    assert "recall at most" in run("threshold m 0.99")
    run("threshold m 0.15")
    run("refit m t.csv")
    run("refit m t.csv --threshold 0.4 -o other")
    assert (stored(), stored("m-refit"), stored("other")) == (0.15, 0.15, 0.4)
