"""Under onnxruntime, the graph answers as the model does."""

import importlib
import lzma
import pickle
import subprocess
import sys
from dataclasses import replace

import joblib
import numpy as np
import onnx
import pandas as pd
import pytest
from facilities import onnx_session
from hypothesis import given, settings
from hypothesis import strategies as st
from stored_models import BOOSTING, EVERY_FAMILY, FRAME, PROCESS, SIGNAL
from support import QUICK, ROOT, toy

from timeboxml import AutoClassifier, AutoRegressor, InputError
from timeboxml.export.converters import CONVERTERS, NO_CONVERTER
from timeboxml.export.inputs import INPUT_TYPES
from timeboxml.models.predictors import Blend
from timeboxml.search.proposer import Candidate
from timeboxml.tags import CLASS_OF_TAG, TAGGED_MODULES

pytestmark = pytest.mark.filterwarnings("ignore")
STORED = ROOT / "tests" / "stored"
#: Its dates are out of order, or it would be taken for a forecast.
TABLE = FRAME.drop(columns="note").assign(
    z=np.sin(FRAME.index) + 2, when=np.random.default_rng(0).permutation(FRAME["when"])
)
DEEP = {**PROCESS, "view": "scaled", "left_out": True, "pieces": 3, "units": 2, "exact_rows": 999}


def session_of(model, **options):
    graph = model.to_onnx(**options)
    onnx.checker.check_model(graph, full_check=True)
    return onnx_session(graph.SerializeToString())


def run(session, X):
    if isinstance(X, np.ndarray):
        return session.run(None, {"X": X})
    rows = {}
    for each in session.get_inputs():
        column = X[each.name]
        texts = np.array(["" if pd.isna(cell) else str(cell) for cell in column], object)
        rows[each.name] = texts if "string" in each.type else column.to_numpy(float)
    return session.run(None, rows)


def assert_agrees(model, X, session=None):
    *labels, answer = run(session or session_of(model), X)
    expected = getattr(model, "predict_proba", model.predict)(X)
    np.testing.assert_allclose(answer, expected, rtol=2e-4, atol=2e-5)
    for own in labels:
        np.testing.assert_array_equal(own, model.predict(X))


def fitted(model, X, y, members, folds=1):
    """With all of these members, at equal weights."""
    portfolio = [Candidate.of(*member) for member in members]
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "search.rules._VALIDATION_RULES": (("test", folds, lambda shape: True),),
            "strategies.auto.portfolio_candidates": lambda *_: portfolio,
            "strategies.auto_blend.AutoBlend._weights": lambda _, trials: np.ones(len(trials)),
            "models.gaussian_process.MOST_DENSE_ROWS": 0,
            "inspection.importance.importances": lambda *_: None,
        }.items():
            patch.setattr(f"timeboxml.{name}", value)
        return model.set_params(max_trials=model.max_trials or len(members), n_jobs=1).fit(X, y)


def test_every_part_has_a_form_or_is_named_as_having_none():
    for module in (*TAGGED_MODULES, "export.model"):
        importlib.import_module(f"timeboxml.{module}")
    methods = ("predict", "transform", "encode", "informed")
    parts = {t: c for t, c in CLASS_OF_TAG.items() if any(hasattr(c, m) for m in methods)}
    # The export walks these itself, they give no feature, or they are strings.
    walked = {"model", "entry", "schema", "ignored_column", "status", "task", "forecaster"}
    walked |= {"related_levels"}  # It reads related tables, and a graph takes the flat one.
    with_form = {tag for tag, kind in parts.items() if kind in CONVERTERS or kind in INPUT_TYPES}
    assert set(parts) - with_form - walked == set(NO_CONVERTER)


@pytest.fixture(scope="module")
def every_family():
    members = {**EVERY_FAMILY, "gaussian_process": DEEP}.items()
    model = fitted(AutoClassifier(metric="f1"), TABLE, np.where(SIGNAL > 1, "bad", "good"), members)
    assert {member.name for member in model.result_.record.blend} == set(EVERY_FAMILY)
    assert b"LocalLinear" in pickle.dumps(model.result_.model)
    return model, session_of(model)


def test_the_command_predicts_a_row_of_every_family_without_scikit_learn(every_family, tmp_path):
    model = every_family[0]
    model.save(tmp_path / "model")
    TABLE[:1].to_csv(tmp_path / "row.csv", index=False)
    script = (
        "import sys; from timeboxml.cli.main import main; main();"
        "print({'sklearn', 'scipy.stats', 'scipy.optimize'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, "predict", "model", "row.csv"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).endswith("\nset()\n")
    found = pd.read_csv(tmp_path / "predictions.csv")["probability_bad"]
    np.testing.assert_allclose(found, model.predict_proba(TABLE)[:1, 0], rtol=1e-6)


def test_every_family(every_family):
    assert_agrees(every_family[0], TABLE, every_family[1])


def test_a_gated_network_on_ratings_agrees_also_on_values_that_are_no_rating():
    X = np.random.default_rng(0).integers(6, size=(200, 3)).astype(float)
    settings = {**EVERY_FAMILY["network"], "layers": 2, "gated": 2, "view": "ratings"}
    model = fitted(AutoRegressor(), X, (X[:, 0] == X[:, 1]) + X[:, 2], [("network", settings)])
    assert "one-hot ratings and gated units" in model.ensemble_["model"][0]
    assert_agrees(model, np.vstack([X, [[-1, 2.3, 99], [np.nan, -0.7, 2.5]]]))


NUMBERS = st.floats(-50, 50, width=16) | st.sampled_from([np.nan, np.inf, -999, 0, 1e6, -1e200])
ROWS = st.fixed_dictionaries(
    {
        **dict.fromkeys(("x", "count", "z"), NUMBERS),
        "town": st.sampled_from(["Bern", " bern ", "CHUR", "Zug.", "Genf", "", "?", "N/A", None]),
        "size": st.sampled_from(["S", "s", "L", "XL", None]),
        "when": st.none() | st.datetimes(pd.Timestamp("1900"), pd.Timestamp("2200")).map(str),
    }
)


@settings(max_examples=15)
@given(st.lists(ROWS, min_size=3, max_size=8))
def test_any_rows(every_family, rows):
    assert_agrees(every_family[0], pd.DataFrame(rows), every_family[1])


@pytest.mark.parametrize(
    "name", ["newest/classes", "py39/quantity", "newest/voting", "stacked/stacked"]
)
def test_format_2(name):
    kind = AutoClassifier if "classes" in name else AutoRegressor
    assert_agrees(kind.load(STORED / "2" / f"{name}.zip"), FRAME.iloc[:, :4])


@pytest.mark.parametrize(
    ("name", "message"), [("binary", "'note' is free text"), ("sparse", "a sparse matrix")]
)
def test_what_has_no_form_is_refused_by_name(name, message):
    with pytest.raises(InputError, match=message):
        AutoClassifier.load(STORED / "2" / "newest" / f"{name}.zip").to_onnx()


def format_1(name, folder):
    (folder / name).write_bytes(lzma.decompress((STORED / "1" / f"{name}.xz").read_bytes()))
    return (AutoClassifier.load if name.endswith("timebox") else joblib.load)(folder / name)


def without(model, *estimators):
    """The model as the export makes it."""
    inner = model.result_.model
    pairs = zip(inner.blend.members, inner.blend.weights)
    members, weights = zip(*(p for p in pairs if not any(e in pickle.dumps(p) for e in estimators)))
    blend = Blend(members, tuple(np.divide(weights, sum(weights))))
    model.result_ = replace(model.result_, model=replace(inner, blend=blend))
    return model


def test_format_1(tmp_path):
    assert_agrees(format_1("model.timebox", tmp_path), pd.read_csv(STORED / "1" / "predicted.csv"))
    X = np.load(STORED / "1" / "predicted.npz")["X"].astype(float)
    assert_agrees(format_1("voting.pickle", tmp_path), X)
    model = format_1("multiclass.pickle", tmp_path)
    with pytest.warns(UserWarning, match="22% .*GaussianNB.*KNeighbors.* does not record"):
        session = session_of(model)
    assert_agrees(without(model, b"GaussianNB", b"KNeighbors"), X, session)
    with pytest.raises(InputError, match="a pipeline of strategy dsge"):
        format_1("dsge.joblib", tmp_path).to_onnx()


def test_boosters_of_both_libraries_with_several_classes_and_missing_values():
    members = [("lightgbm", {**BOOSTING, "leaves": 12}), ("hist_boosting", BOOSTING)]
    model = fitted(AutoClassifier(), TABLE, np.digitize(SIGNAL, [0, 1]), members)
    assert_agrees(model, pd.concat([TABLE, TABLE.assign(x=np.nan, z=-TABLE["z"])]))


def test_statistics_and_target_means_by_group():
    member = {"l2": 1, "view": "scaled", "grouped": 9, "subsets": 4}
    model = fitted(AutoClassifier(), TABLE, np.digitize(SIGNAL, [0, 1]), [("linear", member)])
    assert all(word in pickle.dumps(model.result_.model) for word in (b"z-score", b"target mean"))
    assert_agrees(model, pd.concat([TABLE, TABLE.assign(town="Genf", x=np.nan, count=0.5)]))


def test_several_targets_of_an_array():
    X, _ = toy()
    X[:5, 2] = -999
    y = np.column_stack([np.exp(X[:, 0]), 1e9 + X[:, 1]])
    members = [("lightgbm", BOOSTING), ("linear", EVERY_FAMILY["linear"])]
    model = fitted(AutoRegressor(), X, y, members, folds=2)
    np.testing.assert_allclose(run(session_of(model), X)[0], model.predict(X), 0, 1e-4)


def test_several_labels_and_an_assigned_threshold():
    X, _ = toy()
    model = fitted(
        AutoClassifier(), X, X[:, :3] > 0, [("extra_trees", EVERY_FAMILY["random_forest"])]
    )
    model.threshold_ = np.array([0.1, 0.5, 0.9])
    assert_agrees(model, X)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_second_layer_of_a_classifier(monkeypatch, classes):
    monkeypatch.setattr("timeboxml.engine.stacking.LEAST_MINORITY_COUNT", 0)
    monkeypatch.setattr("timeboxml.engine.stacking.LEAST_STANDARD_ERRORS", -np.inf)
    monkeypatch.setattr("timeboxml.engine.stacking.MOST_LAYER_ROUNDS", 5)
    members = [("lightgbm", BOOSTING), ("linear", {"l2": 1, "view": "scaled"})]
    model = fitted(AutoClassifier(), TABLE, np.digitize(SIGNAL, [0, 1][: classes - 1]), members, 5)
    assert model.result_.model.second_layer
    assert_agrees(model, TABLE)


def test_a_forecast():
    days = pd.date_range("2022-01-01", periods=500)
    X = pd.DataFrame({"day": days.repeat(2), "shop": ["north", "south"] * len(days)})
    y = (X.index / 100 + 10) * (1 + X.index % 2) + X["day"].dt.weekday
    parts = {"trend": True, "seasons": True}
    members = [
        ("lightgbm", {**BOOSTING, **parts, "baseline": "additive", "history": True}),
        ("decomposition", {**parts, "baseline": "multiplicative"}),
        ("seasonal_naive", {}),
    ]
    model = fitted(AutoRegressor(time_order="day", series="shop", max_trials=8), X, y, members)
    assert {name for name, _ in members} <= {m.name for m in model.result_.record.blend}
    new = X.assign(day=X["day"] + pd.Timedelta(days=100))
    new.iloc[::7, 0], new.iloc[::9, 1] = pd.NaT, "east"
    assert_agrees(model, new)


def test_a_member_without_a_form_is_left_out_at_the_stated_cost():
    random = np.random.default_rng(0)
    x, series = random.normal(size=300), random.choice(["AB", "CD", "EF"], 300)
    X = pd.DataFrame({"x": x, "code": [f"{own}-{at % 250}" for at, own in enumerate(series)]})
    y = x + 3 * (series == "AB")
    members = [("lightgbm", BOOSTING), ("linear", {"l2": 1, "view": "scaled", "strings": "ngrams"})]
    model, alone = (fitted(AutoRegressor(), X, y, own) for own in (members, members[:1]))
    scores = " to ".join(f"{each.result_.record.blend_score:.4f}" for each in (model, alone))
    with pytest.warns(UserWarning, match=rf"50% .* linear model .*n-grams.* R² goes from {scores}"):
        session = session_of(model, levels_from=X)
    assert_agrees(without(model, b"SparseNgrams"), X, session)


@pytest.mark.usefixtures("one_fold")
def test_a_column_may_have_the_name_of_an_output_or_of_an_inner_tensor():
    X, y = toy()
    model = AutoClassifier(**QUICK).fit(pd.DataFrame(X, columns=["label", "_0", "", "__1.0"]), y)
    session = session_of(model)
    inputs = [each.name for each in session.get_inputs()]
    assert inputs == ["label_input", "_0", "_input", "__1.0"]
    np.testing.assert_array_equal(session.run(None, dict(zip(inputs, X.T)))[0], model.predict(X))


def test_the_graph_removes_the_common_drift_and_adds_the_level():
    rise = np.linspace(0, 5, 600)
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 8)) + rise[:, None]).add_prefix("s")
    y = X["s0"] - X["s1"] + np.sin(rise)
    X.loc[::50, "s2"] = np.nan
    member = {"l2": 1, "view": "scaled", "without": "proxies", "baseline": "residual"}
    model = fitted(AutoRegressor(time_order=True, max_trials=3), X, y, [("linear", member)])
    assert b"CommonDrift" in pickle.dumps(model.result_.model)
    assert_agrees(model, X)


@pytest.mark.parametrize(("step", "targets"), [("MS", 1), ("B", 2), ("15min", 1)])
def test_a_forecaster_is_exported_with_its_present_history(step, targets, monkeypatch):
    random, times = np.random.default_rng(0), pd.date_range("2015-01-01", periods=70, freq=step)
    X = pd.DataFrame({"when": times.repeat(3), "shop": ["a", "b", "c"] * 70})
    X["price"] = random.uniform(1, 3, len(X)).round(2)
    walks = 5 * random.normal(size=(70, 3, targets)).cumsum(axis=0).reshape(-1, targets)
    X["open"] = random.random(len(X)) > 0.1
    y = np.squeeze((300 + walks - 4 * X[["price"]].to_numpy()) * X[["open"]].to_numpy())
    monkeypatch.setattr("timeboxml.strategies.auto_lags.EVEN_WEIGHT_MARGIN", 9.0)
    monkeypatch.setattr("timeboxml.strategies.auto_lags.EVEN_WEIGHT_TRIALS", 12)
    options = {"time_order": "when", "series": "shop", "horizon": "3 steps", "n_jobs": 1}
    # Under an absolute error, the members use logarithms and compression too.
    options.update({"max_trials": 10, "metric": "mae"} if step == "MS" else {"max_trials": 2})
    model = AutoRegressor(**options)
    before = model.fit(X[:165], y[:165]).predict(X)
    # The series now end at different steps, and one is new.
    X.loc[X.index[::6], "shop"] = X["shop"][::6].where(X.index[::6] < 165, "new")
    assert not np.allclose(model.update(X[165:176], y[165:176]).predict(X), before)
    X.loc[178, "when"], X.loc[179, "shop"], X.loc[181, "price"] = pd.NaT, "other", np.nan
    assert_agrees(model, X)
    monkeypatch.setattr("timeboxml.export.lags.MOST_TABULATED_FORECASTS", 20)
    with pytest.raises(InputError, match="lags for 24 pairs"):
        model.to_onnx()
