"""The estimators with related tables, together with their other features."""

import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from shop_tables import CONFIRMED, RELATIONS, START, shop
from sklearn.base import clone
from support import QUICK

from timeboxml import AutoClassifier, AutoRegressor, InputError
from timeboxml.fitting import related_source

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X, y, TABLES = shop()
TABLES["customers"]["signup"] = START + pd.to_timedelta(np.arange(60) * 2, "D")
PAST, NEW = X["cutoff"] < X["cutoff"].max(), X["cutoff"] == X["cutoff"].max()
ONE_TRIAL = {**CONFIRMED, "max_trials": 1, "n_jobs": 1}


@pytest.fixture(scope="module")
def model():
    with pytest.warns(UserWarning, match="orders: 1,500 rows, time 'placed'; customer_id -> cus"):
        unfitted = AutoRegressor(**QUICK, time_order="cutoff", horizon=30)
        return unfitted.fit(X[PAST], y[PAST], tables=TABLES)


@pytest.fixture
def same_features(model, monkeypatch):
    """Spare the fits that test something else the time to choose features."""
    features = tuple(f for f in model.result_.inputs.related.features if "note" not in f.name)[:10]

    def choose(database, target, rows, *, groups, seed, **_):
        unseen = related_source.unseen_rows(database, rows, groups, seed)
        return related_source.Choice(features, related_source.computed(features, database), unseen)

    monkeypatch.setattr(related_source, "choose_features", choose)


def test_evaluate_takes_the_tables_and_compares_with_a_model_without_them(model):
    plain = AutoRegressor(max_trials=1, n_jobs=1, time_order="cutoff").fit(X[PAST], y[PAST])
    result = plain.evaluate(X[NEW], y[NEW], against=model, tables=TABLES).to_dict()
    score = model.score(X[NEW], y[NEW], tables=TABLES)
    assert result["comparison"]["scores"][1] == pytest.approx(score) and not result["warnings"]
    assert model.evaluate(X[PAST], y[PAST], tables=TABLES).to_dict()["training_rows"] > 0.9


def test_it_learns_what_only_the_related_tables_tell(model):
    assert model.score(X[NEW], y[NEW], tables=TABLES) > 0.3
    assert model.table_importances_.index[0] in ("orders", "lines")
    assert model.table_importances_.iloc[0] > max(0.2, model.feature_importances_.max())
    assert model.result_.spec.relations == RELATIONS
    assert model.result_.spec.table_times["customers"] == "signup"


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 340), st.booleans())
def test_deleting_all_rows_from_a_cut_off_on_changes_no_prediction_for_it(model, day, whole):
    rows = X[NEW].assign(cutoff=(cutoff := START + pd.Timedelta(days=day)))
    customers, orders, lines = TABLES.values()
    orders = orders[orders["placed"] < cutoff]
    past = {
        "customers": customers[customers["signup"] < cutoff],
        "orders": orders,
        "lines": lines if whole else lines[lines["order_id"].isin(orders["order_id"])],
    }
    flat = model.transform(rows, tables=TABLES)
    pd.testing.assert_frame_equal(model.transform(rows, tables=past), flat)
    assert_array_equal(model.predict(rows, tables=past), model.predict(flat))


def test_a_prediction_depends_on_no_other_row_of_its_batch(model):
    together = model.predict(X, tables=TABLES)
    assert_allclose(model.predict(X[::-97], tables=TABLES), together[::-97])
    assert_allclose(model.predict(X.iloc[200].to_dict(), tables=TABLES), together[200])


def test_new_rows_may_have_their_keys_and_cut_offs_in_the_index(model):
    rows = X[NEW].set_index(["customer_id", "cutoff"])
    assert_array_equal(model.predict(rows, tables=TABLES), model.predict(X[NEW], tables=TABLES))
    assert model.explain(rows, tables=TABLES).index.equals(rows.index)


def test_a_parent_that_still_has_the_target_is_refused(same_features):
    spend = y.groupby(X["customer_id"]).transform("mean")
    tables = {**TABLES, "customers": TABLES["customers"].assign(Spend=spend[:60])}
    with pytest.raises(
        InputError, match=r"itself; give column_types={'customers.Spend': 'ignore'}"
    ):
        AutoRegressor(**ONE_TRIAL).fit(X, spend, tables=tables)
    ignoring = AutoRegressor(**ONE_TRIAL, column_types={"customers.Spend": "ignore"})
    ignoring.fit(X.set_index(["customer_id", "cutoff"]), spend.to_numpy(), tables=tables)
    assert list(ignoring.result_.inputs.related.schema.tables["customers"].columns) == [
        "region",
        "note",
        "signup",
    ]


def test_every_method_takes_the_tables_or_else_the_flat_table(model):
    rows = X[NEW][:5]
    flat = model.transform(rows, tables=TABLES)
    assert flat.index.equals(rows.index) and list(flat) == list(model.feature_names_in_)
    assert not hasattr(clone(model), "transform")
    for name in ("predict", "predict_interval", "predict_quantiles", "explain", "explain_words"):
        method = getattr(model, name)
        assert_array_equal(method(rows, tables=TABLES), method(flat))
        with pytest.raises(InputError, match="needs 'customers', 'orders', 'lines'; give each in"):
            method(rows)
    with pytest.raises(InputError, match="needs 'lines'"):
        model.predict(rows, tables={name: TABLES[name] for name in ("customers", "orders")})
    with pytest.raises(InputError, match="the table 'main' has no column 'customer_id'"):
        model.predict(rows[["cutoff"]], tables=TABLES)


def test_a_file_predicts_alike_and_holds_no_key_and_no_word_of_one_row(model, tmp_path):
    model.save(path := tmp_path / "model.timebox")
    for copy in (AutoRegressor.load(path, allow_pickle=False), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(X, tables=TABLES), model.predict(X, tables=TABLES))
    with zipfile.ZipFile(path) as archive:
        content = b"".join(map(archive.read, archive.namelist())).lower()
    assert b"blue" in content
    assert not any(key.lower().encode() in content for key in TABLES["customers"]["customer_id"])


def test_the_onnx_graph_takes_the_flat_table(same_features):
    runtime = pytest.importorskip("onnxruntime")
    fitted = AutoRegressor(**ONE_TRIAL).fit(X, y, tables=TABLES)
    flat = fitted.transform(X[NEW], tables=TABLES)
    session = runtime.InferenceSession(fitted.to_onnx().SerializeToString())
    texts = flat.astype(object).fillna("").astype(str)
    inputs = {
        one.name: (texts if "string" in one.type else flat)[one.name].to_numpy()
        for one in session.get_inputs()
    }
    assert_allclose(session.run(None, inputs)[0], fitted.predict(flat), rtol=1e-3)


def test_a_refit_keeps_the_features_and_needs_the_tables(model):
    refitted = pickle.loads(pickle.dumps(model))
    with pytest.raises(InputError, match="was fitted with related tables"):
        refitted.refit(X, y)
    refitted.refit(X, y, tables=TABLES)
    assert refitted.result_.inputs.related == model.result_.inputs.related
    assert refitted.schema_["kind"].equals(model.schema_["kind"])
    assert refitted.score(X[NEW], y[NEW], tables=TABLES) > 0.3


def test_a_checkpoint_keeps_the_choice_of_features(same_features, tmp_path, monkeypatch):
    first = AutoRegressor(**ONE_TRIAL, checkpoint=tmp_path).fit(X, y, tables=TABLES)
    monkeypatch.setattr(related_source, "choose_features", None)
    second = clone(first).fit(X, y, tables=TABLES)
    assert second.result_.inputs.related == first.result_.inputs.related
    assert second.history_["score"][0] == first.history_["score"][0]
    with pytest.raises(InputError, match="is a checkpoint of other tables"):
        clone(first).fit(X, y, tables={**TABLES, "lines": TABLES["lines"][1:]})


@pytest.mark.usefixtures("same_features", "few_trees", "one_fold")
@pytest.mark.parametrize("strategy", ["voting", "dsge"])
def test_the_other_strategies_take_tables(strategy):
    labels = np.where(y > y.median(), "much", "little")
    fitted = AutoClassifier(**{**CONFIRMED, **QUICK}, strategy=strategy)
    assert fitted.fit(X, labels, tables=TABLES).score(X, labels, tables=TABLES) > 0.65


@pytest.mark.usefixtures("same_features")
def test_several_targets_with_weights_groups_and_a_constraint():
    rows = X.assign(size=np.arange(len(X)) % 7, later=y)
    both = pd.DataFrame({"spend": y.mask(y.index % 50 == 0), "root": np.sqrt(y)})
    fitted = AutoRegressor(**ONE_TRIAL, monotone={"size": 1}, cv=2, max_predict_ms=500)
    fitted.set_params(past_only=["later"])
    fitted.fit(rows, both, 1 + rows["size"], rows["customer_id"], tables=TABLES)
    low, high = (fitted.predict(rows.assign(size=size), tables=TABLES) for size in (0, 6))
    assert list(fitted.result_.inputs.related.schema.tables["main"].columns) == ["cutoff"]
    assert low.shape == both.shape and (low <= high + 1e-9).all()
    assert fitted.score(rows, both, tables=TABLES) > 0.3


def test_tables_without_any_time():
    orders = TABLES["orders"][["customer_id", "amount"]]
    rows = TABLES["customers"][["customer_id"]]
    totals = orders.groupby("customer_id")["amount"].sum().reindex(rows["customer_id"]).fillna(0)
    rows, totals = pd.concat([rows] * 3), np.tile(totals, 3)
    fitted = AutoRegressor(**QUICK).fit(rows, totals, tables={"orders": orders})
    assert fitted.score(rows, totals, tables={"orders": orders}) > 0.8


@pytest.mark.parametrize(
    ("options", "rows", "tables", "message"),
    [
        ({}, X, None, "relations is for related tables; give tables"),
        ({}, np.zeros((len(X), 2)), TABLES, "give X as a frame"),
        ({}, X, {}, "has no related table"),
        ({}, X, list(TABLES.values()), "give each table by its name"),
        ({}, X, {**TABLES, "main": X}, "two tables are named 'main'"),
        ({}, X, {**TABLES, "lines": np.eye(2)}, "the table 'lines' is a ndarray"),
        ({}, X, {**TABLES, "lines": TABLES["lines"][:0]}, "'lines' has no rows"),
        ({}, X[1:], TABLES, "inconsistent numbers of samples"),
        ({"table_times": {"order": "placed"}}, X, TABLES, "there is no table 'order'"),
        ({"table_times": ["placed"]}, X, TABLES, "give a dictionary"),
        ({"column_types": {"orders.sum": "number"}}, X, TABLES, "'orders' has no column 'sum'"),
        (
            {"time_budget": 0.01},
            X,
            TABLES,
            "4,560 rows and 10 columns; give at least time_budget=1",
        ),
    ],
)
def test_bad_input_gets_one_line(options, rows, tables, message):
    with pytest.raises(InputError, match=message):
        AutoRegressor(**{**ONE_TRIAL, **options}).fit(rows, y.to_numpy(), tables=tables)
