import json
from types import SimpleNamespace

import numpy as np
import pytest
from own_component import FirstColumn
from scipy import sparse
from support import SAMPLE_NAMES, sample_problem, toy, write_files

from timeboxml import Entry, InputError
from timeboxml.challenge.predictions import training_labels
from timeboxml.data.automl import DatasetFiles, load_dataset, read_outline
from timeboxml.data.dense import read_dense
from timeboxml.metrics.scores import score
from timeboxml.runtime.journal import Account
from timeboxml.search.rules import Shape, plan_for, rules_for
from timeboxml.validation.traits import Traits

QUICK = {"max_trials": 2, "cores": 1}
LEAST = {"cancer": 0.8, "diabetes": 0.3, "digits": 0.9, "drift": 0.3, "topics": 0.4}
pytestmark = pytest.mark.filterwarnings("ignore")


def fit_logged(tmp_path, info, X, y):
    entry = Entry({**info, "event_log": str(tmp_path / "log")}).fit(X, y)
    return entry, Account(0, map(json.loads, (tmp_path / "log").read_text().splitlines()))


def sample_score(samples, name, entry, data):
    truth = read_dense(samples / "reference" / f"{name}_test.solution")
    answer = entry.predict(data.unlabelled["test"]).reshape(truth.shape)
    metric = "r2_metric" if name == "diabetes" else "auc_metric"
    return score(metric, truth, answer, multiclass=False)


@pytest.mark.parametrize("name", SAMPLE_NAMES)
@pytest.mark.parametrize("strategy", ["auto", "dsge", "voting"])
def test_every_strategy_learns_every_task(samples, tmp_path, few_trees, one_fold, strategy, name):
    outline = read_outline(DatasetFiles(samples / "input" / name, name))
    data = load_dataset(outline)
    info = {**data.info, "strategy": strategy, "max_trials": 3, "cores": 1}
    entry, account = fit_logged(tmp_path, info, data.train[:300], training_labels(outline)[:300])
    assert [
        t
        for t in account.trials
        if t["status"] not in ("ok", "pruned") and t["family"] != "pipeline"
    ] == []
    assert account.facts["answer"] == "model"
    assert sample_score(samples, name, entry, data) > LEAST[name]


@pytest.mark.parametrize(
    ("name", "core_seconds", "expected"),
    [
        ("cancer", 120, ("otherwise", "5-fold cross-validation, repeated 3 times", 15)),
        ("digits", 120, ("otherwise", "5-fold cross-validation", 5)),
        ("digits", 3600, ("otherwise", "5-fold cross-validation, repeated 3 times", 15)),
        ("digits", 1, ("otherwise", "validation on 1 fold of 5", 1)),
        ("topics", 20, ("sparse", "5-fold cross-validation", 5)),
    ],
)
def test_the_rules_follow_the_data_and_the_budget(samples, name, core_seconds, expected):
    problem = sample_problem(samples, name)
    plan = plan_for(problem, *rules_for(Shape.of(problem, Traits.of(problem), core_seconds)))
    assert (plan.portfolio, plan.validation, len(plan.splits)) == expected


@pytest.mark.parametrize(
    "encode", [lambda y: y, lambda y: np.eye(3)[y], lambda y: y[:, None] + 1.0]
)
def test_without_a_task_classes_may_be_numbered_or_one_hot(one_fold, encode):
    X = toy(150)[0]
    y = np.digitize(X[:, 0], [-0.5, 0.5])
    assert (Entry(QUICK).fit(X, encode(y)).predict(X).argmax(axis=1) == y).mean() > 0.9


def test_a_budget_too_short_for_any_fit_gives_the_prior():
    X, y = toy()
    assert Entry({"time_budget": 0.01}).fit(X, y).predict(X[:2]).tolist() == [y.mean()] * 2


@pytest.mark.parametrize(("strategy", "trials"), [("auto", 11), ("voting", 1), ("dsge", 2)])
def test_sparse_data_is_never_made_dense(
    one_fold, few_trees, monkeypatch, tmp_path, strategy, trials
):
    """Every column has two rows, so none is dropped as rare. A dense copy would take 48 MB."""
    y, rows = np.arange(300) % 2, np.repeat(np.arange(300), 267)
    X = sparse.csr_matrix((np.ones(len(rows)), (rows, 2 + np.arange(len(rows)) % 40_050)))
    X += sparse.csr_matrix((np.full(300, 9.0), (np.arange(300), y)), X.shape)
    widths = []
    for kind in (sparse.csr_matrix, sparse.csc_matrix):

        def spy(self, *given, make=kind.toarray, **named):
            widths.append(self.shape[1] if self.shape[0] >= 16 else 0)
            return make(self, *given, **named)

        monkeypatch.setattr(kind, "toarray", spy)
    entry, account = fit_logged(
        tmp_path, {"strategy": strategy, "max_trials": trials, "cores": 1}, X, y
    )
    assert ((entry.predict(X) > 0.5) == y).all()
    assert {trial["status"] for trial in account.trials} == {"ok"}
    assert max(widths, default=0) <= 2000 and (widths or strategy == "dsge")


def test_a_metric_settles_the_task_and_labels_get_decision_scores(one_fold):
    X = toy(400)[0]
    counts = np.digitize(X[:, 0], [-1, 0, 1])
    assert Entry({**QUICK, "metric": "r2_metric"}).fit(X, counts).predict(X).shape == (400,)
    assert Entry({**QUICK, "metric": "bac_metric"}).fit(X, counts).predict(X).shape == (400, 4)
    rare = X[:, 0] + toy(400, seed=1)[0][:, 0] > 2
    given = [
        (Entry({**QUICK, "metric": m}).fit(X, rare).predict(X) > 0.5).mean() for m in ("auc", "bac")
    ]
    assert given[0] < 1.5 * rare.mean() < given[1]


def test_save_and_load(one_fold, tmp_path):
    X, y = toy()
    entry = Entry(QUICK).fit(X, y)
    assert entry.save(tmp_path / "set")
    assert not entry.save(tmp_path / "absent" / "set")
    np.testing.assert_array_equal(Entry().load(tmp_path / "set").predict(X), entry.predict(X))
    with pytest.raises(InputError, match="not fitted"):
        Entry().load(tmp_path / "other").predict(X)


def dsge_with(tmp_path, grammar, **info):
    path = write_files(tmp_path, {"g.bnf": grammar}) / "g.bnf"
    info = {"strategy": "dsge", "grammar": str(path), "components": {"own": FirstColumn}, **info}
    return fit_logged(tmp_path, info, *toy())


def test_a_small_forest_answers_when_the_strategy_finishes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("timeboxml.strategies.auto.run", lambda problem, session: None)
    X, y = toy()
    entry, account = fit_logged(tmp_path, QUICK, X, y)
    assert "small forest" in account.facts["fallback"]
    assert ((entry.predict(X) > 0.5) == y).mean() > 0.9
    assert {column for column, _ in account.facts["importance"][:2]} == {0, 1}


def test_no_strategy_starts_when_imports_are_too_slow_for_the_time_left(tmp_path, monkeypatch):
    monkeypatch.setattr("timeboxml.strategies.run.Stopwatch", lambda: SimpleNamespace(seconds=200))
    _, account = fit_logged(tmp_path, {"time_budget": 30}, *toy())
    assert account.trials == [] and "small forest" in account.facts["fallback"]


def test_no_worker_starts_when_there_is_time_for_only_one_import(tmp_path, monkeypatch):
    monkeypatch.setattr("timeboxml.strategies.run._has_sklearn", lambda: False)
    monkeypatch.setattr("timeboxml.strategies.run.CROWDED_IMPORT_SECONDS", 60)
    monkeypatch.delattr("timeboxml.strategies.run.WorkerPool")
    _, account = fit_logged(tmp_path, {"time_budget": 30}, *toy())
    assert account.trials == [] and "small forest" in account.facts["fallback"]


@pytest.mark.parametrize("name", SAMPLE_NAMES)
def test_without_time_for_any_import_a_ridge_answers(samples, tmp_path, monkeypatch, name):
    monkeypatch.setattr("timeboxml.strategies.run._has_sklearn", lambda: False)
    monkeypatch.setattr("timeboxml.strategies.run.IMPORT_SECONDS", 60)
    outline = read_outline(DatasetFiles(samples / "input" / name, name))
    data = load_dataset(outline)
    info = {**data.info, "time_budget": 30}
    entry, account = fit_logged(tmp_path, info, data.train, training_labels(outline))
    assert account.trials == [] and "ridge regression" in account.facts["fallback"]
    entry.save(tmp_path / "saved")
    assert sample_score(samples, name, Entry().load(tmp_path / "saved"), data) > LEAST[name]


def test_pipelines_that_raise_hang_or_die_are_failed_trials(tmp_path):
    grammar = "<s> ::= classifier:own <h>\n<h> ::= habit:spin | habit:fail | habit:die | nothing"
    entry, account = dsge_with(tmp_path, grammar, time_budget=15)
    statuses = {t["settings"]["phenotype"].split(":")[-1]: t["status"] for t in account.trials}
    assert statuses == {"spin": "timeout", "fail": "error", "die": "error", "own": "ok"}
    assert entry.predict(np.array([[1.0, 0, 0, 0], [-1, 0, 0, 0]])).round().tolist() == [1, 0]


def test_a_refit_that_hangs_is_given_up_for_a_fold_model(tmp_path):
    entry, account = dsge_with(
        tmp_path, "<s> ::= classifier:own habit:spin only_on_rows:120", time_budget=14
    )
    assert "one fold" in account.facts["refit"]
    assert entry.predict(np.array([[1.0, 0, 0, 0]])).round().tolist() == [1]


def test_the_record_has_fitness_and_method_shares_by_generation(tmp_path):
    grammar = (
        "<s> ::= classifier:knn n_neighbors:RANDINT(1,40) | classifier:ridge alpha:RANDFLOAT(1,9)"
    )
    generations = dsge_with(tmp_path, grammar, max_trials=40, cores=1)[1].facts["generations"]
    best = [generation["best"] for generation in generations]
    assert len(best) > 2 and best == sorted(best)
    assert sum(generations[-1]["method_share"].values()) == pytest.approx(1)
