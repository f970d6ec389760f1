"""Monitoring and comparing models, from Python and by the command."""

import copy
import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import fbeta_score, make_scorer, mean_absolute_error, roc_auc_score
from support import cli_in_process

from timeboxml import AutoClassifier, AutoRegressor, InputError

CHEAP = {"max_trials": 1, "cv": 2, "n_jobs": 1}
pytestmark = pytest.mark.filterwarnings("ignore")


def customers(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, 3)).round(4), columns=["noise", "fee", "age"])
    X["<town>"] = random.choice(["Bern", "Chur"], rows)
    left = 1.5 * X["age"] + 0.8 * X["fee"] + random.logistic(size=rows) > 1
    return X, pd.Series(np.where(left, "left", "stayed"), name="fate")


PAST, NEW = customers(1000, 0), customers(600, 1)


@pytest.fixture(scope="module")
def model():
    return AutoClassifier(**CHEAP).fit(*PAST)


@pytest.fixture(scope="module")
def weak():
    """It lacks the best column, and has the other class as its positive one."""
    return AutoClassifier(pos_label="stayed", **CHEAP).fit(PAST[0][["fee", "noise"]], PAST[1])


@pytest.fixture
def run(model, weak, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("a")
    weak.save("b")

    def evaluate(table, *flags, code=0):
        table.to_csv("t.csv", index=False)
        return cli_in_process("evaluate", "a", "t.csv", *flags, code=code)

    return evaluate


def said(call, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(*arguments, **options)
    return "\n".join(str(one.message) for one in caught)


@pytest.mark.parametrize("labelled", [True, False])
def test_python_gives_what_the_command_gives(model, run, labelled):
    X = NEW[0].assign(age=NEW[0]["age"] + 1)
    table = X.assign(fate=NEW[1]) if labelled else X
    result = model.evaluate(X, NEW[1] if labelled else None)
    printed, own = json.loads(run(table, "--json").stdout), result.to_dict()
    assert own == model.evaluate(table).to_dict()
    for key in ("model", "table", "labels_option"):
        printed.pop(key, None), own.pop(key, None)
    assert printed == own
    assert run(table).stdout.splitlines()[2:] == str(result).splitlines()[2:]
    assert len(result.scores if labelled else result.implied_scores) > 5


def test_the_result_displays_and_saves_with_names_as_text(model, tmp_path):
    result = model.evaluate(NEW[0].assign(**{"<town>": "Bern"}))
    assert result._repr_html_().startswith("<iframe")
    result.save(tmp_path / "e.html")
    page = (tmp_path / "e.html").read_text("utf-8")
    assert "&lt;town&gt;" in page and "<town>" not in page and "probabilities imply" in page


def test_drifted_columns_come_in_order_of_importance(model):
    X = NEW[0]
    result = model.evaluate(X.assign(noise=X["noise"] + 3, fee=X["fee"] + 2, age=X["age"] + 1))
    assert list(result.drift.index) == ["age", "fee", "noise"]
    assert result.drift["index"].is_monotonic_increasing
    assert result.drift.loc["age", "importance"] == model.feature_importances_[2]


def test_the_predictions_drift_only_when_a_column_that_matters_does(model):
    X = NEW[0]
    for name, drifts in (("noise", False), ("age", True)):
        moved = X.assign(**{name: X[name] + 1})
        (found,) = model.evaluate(moved).to_dict()["predictions"]
        assert found["drifted"] == drifts
        assert found["mean"] == pytest.approx(model.predict_proba(moved)[:, 0].mean())
        assert found["mean_at_fit"] == pytest.approx(np.mean(PAST[1] == "left"), abs=0.02)
    assert not model.evaluate(X).drifted


def test_predictions_that_drift_while_no_column_does_fail_the_command(run):
    X = customers(3000, 2)[0]
    # Each column keeps its values, but the two causes now cancel out.
    crossed = X.assign(age=np.sort(X["age"]), fee=np.sort(X["fee"])[::-1])
    out = run(crossed, "--fail-on-drift", code=3).stdout
    assert "The predictions have drifted" in out and "No column" in out


def test_the_implied_score_follows_the_true_one_to_harder_rows(model):
    X, y = customers(6000, 3)
    hard = (1.5 * X["age"] + 0.8 * X["fee"] - 1).abs() < 1
    for rows in (X.index, X.index[hard]):
        implied = model.evaluate(X.loc[rows]).to_dict()["implied"]
        actual = roc_auc_score(y[rows] == "left", model.predict_proba(X.loc[rows])[:, 0])
        assert implied["scores"][0]["model"] == pytest.approx(actual, abs=0.07)
    assert implied["range"][1] < model.validation_score_ - 0.05


def test_the_better_model_is_named_whichever_class_is_positive(model, weak, run):
    X, y = NEW
    test = model.evaluate(X, y, against=weak).to_dict()["comparison"]
    scores = [roc_auc_score(y == "left", one.predict_proba(X)[:, 0]) for one in (model, weak)]
    assert test["scores"] == pytest.approx(scores) and test["better"] == "this model"
    assert 0 < test["difference"][0] < scores[0] - scores[1] < test["difference"][1]
    assert "Of the two, a is better" in run(X.assign(fate=y), "--against", "b").stdout
    assert weak.evaluate(X, y, against=model).better == "the other model"


def test_no_model_is_called_better_without_evidence(model, weak, run):
    X, y = NEW
    assert "Neither model is clearly better" in str(model.evaluate(X, y, against=model))
    few = model.evaluate(X[:12], y[:12], against=weak)
    assert few.better is None and "too few to tell which" in str(few)
    assert "only on labels" in run(X, "--against", "b", code=1).stderr


@pytest.mark.parametrize(("seen", "unseen"), [(1000, 0), (200, 0), (800, 200), (300, 600)])
def test_training_rows_are_noticed_in_any_order(model, run, seen, unseen):
    parts = (X[:count].assign(fate=y[:count]) for (X, y), count in ((PAST, seen), (NEW, unseen)))
    done = run(pd.concat(parts).sample(frac=1, random_state=0), "--json")
    share = json.loads(done.stdout)["training_rows"]
    assert share == pytest.approx(seen / (seen + unseen), abs=0.25)
    assert "so its scores are too good" in done.stderr


def test_new_rows_get_no_warning_and_a_rivals_training_rows_do(model):
    assert not said(model.evaluate, *NEW)
    rival = AutoClassifier(**CHEAP).fit(*NEW)
    assert said(model.evaluate, *NEW, against=rival).startswith("the other model was fitted on all")
    assert "they hide any drift" in said(model.evaluate, PAST[0])


def test_a_lead_on_training_rows_is_no_verdict(model, weak):
    result = model.evaluate(*PAST, against=weak)
    assert result.better is None and "this model leads on rows that it has seen" in str(result)


def test_a_few_rows_raise_no_alarm_and_imply_no_score(model):
    result = model.evaluate(NEW[0].nlargest(2, "age").assign(age=2.0))
    assert not result.drifted and "imply" not in str(result) and "too few to tell" in str(result)


def test_labels_of_one_class_say_why_the_score_is_undefined(model):
    stayed = NEW[1] == "stayed"
    assert "no row has the class 'left'" in str(model.evaluate(NEW[0][stayed], NEW[1][stayed]))


def test_a_comparison_says_when_its_score_ignores_a_difference_of_thresholds(model):
    eager = copy.deepcopy(model).set_threshold(0.1)
    assert "thresholds differ" in str(model.evaluate(*NEW, against=eager))
    assert "thresholds differ" not in str(model.evaluate(*NEW, against=model))


def test_an_extreme_value_among_the_new_targets_is_named_by_its_line(tmp_path):
    X, file = NEW[0][["noise", "age"]], tmp_path / "t.csv"
    prices = (X["age"] + NEW[0]["fee"]).rename("price")
    AutoRegressor(**CHEAP).fit(X[300:], prices[300:]).save(tmp_path / "model")
    X[:300].assign(price=prices.mask(X.index == 7, 85_000)).to_csv(file, index=False)
    assert "line 9 (85,000) makes up" in cli_in_process("evaluate", tmp_path / "model", file).stderr


def test_only_labelled_rows_need_a_weight(run):
    X, y = NEW
    table = X.assign(fate=y.where(X.index < 400), w=(1 + X["fee"].abs()).where(X.index < 400))
    whole, part = (run(one, "--weight", "w", "--json").stdout for one in (table, table[:400]))
    assert json.loads(whole)["scores"] == json.loads(part)["scores"]
    assert "line 402" in run(table.assign(fate=y), "--weight", "w", code=1).stderr


def test_a_bad_weight_is_refused_without_labels(run):
    assert "no column 'w'" in run(NEW[0], "--weight", "w", code=1).stderr
    assert "line 2: the weight" in run(NEW[0], "--weight", "<town>", code=1).stderr
    assert "weighted by" not in run(NEW[0].assign(w=None), "--weight", "w").stdout
    assert "weighted by 'w'" in run(NEW[0].assign(w=2), "--weight", "w").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": NEW[1].to_numpy()[:5]}, "X has 600 rows and y has 5"),
        ({"y": np.zeros((600, 2))}, "as many columns as at fit"),
        ({"y": NEW[1][::-1]}, "different orders"),
        ({"y": NEW[1], "sample_weight": -np.ones(600)}, "at position 0, the weight"),
        ({"y": NEW[1], "against": "model.timebox"}, "against is a str"),
    ],
)
def test_bad_arguments_get_one_line(model, options, message):
    with pytest.raises(InputError, match=message):
        model.evaluate(NEW[0], **options)


def test_several_targets_are_compared_by_name(model):
    def targets(X):
        return pd.DataFrame({"rent": X["age"] + X["noise"] ** 2, "price": X["fee"] - X["age"]})

    X, y = NEW[0], targets(NEW[0])
    good = AutoRegressor(metric="mae", **CHEAP).fit(PAST[0], targets(PAST[0]))
    poor = AutoRegressor(**CHEAP).fit(PAST[0][["age"]], targets(PAST[0])[["price", "rent"]])
    result = good.evaluate(X, y[["price", "rent"]], against=poor)
    rent = result.to_dict()["targets"][0]["comparison"]
    assert rent["scores"][1] == pytest.approx(mean_absolute_error(y["rent"], poor.predict(X)[:, 1]))
    assert result.better == "this model" and rent["difference"][1] < 0
    assert result.scores.loc["rent"].iloc[0, 0] == rent["scores"][0]
    with pytest.raises(InputError, match="compare models of the same target"):
        good.evaluate(X, y, against=model)


def test_a_sparse_matrix_with_several_labels():
    values = np.random.default_rng(0).normal(size=(800, 6)).clip(0)
    X, y = sparse.csr_matrix(values), (values[:, :3] > 0.3).astype(int)
    model = AutoClassifier(**CHEAP).fit(X[:400], y[:400])
    result = model.evaluate(X[400:], y[400:])
    assert result.scores.loc["roc_auc", "model"] > 0.95 and not result.drifted
    assert model.evaluate(X[400:]).implied_scores.loc["roc_auc", "model"] > 0.9
    assert "fitted on all" in said(model.evaluate, X[:400], y[:400])


def test_a_scorer_of_ones_own_is_run_from_python():
    scorer = make_scorer(fbeta_score, beta=2, pos_label="left")
    model = AutoClassifier(metric=scorer, **CHEAP).fit(*customers(300, 0))
    assert model.evaluate(*NEW).scores.iloc[0, 0] == pytest.approx(scorer(model, *NEW))
