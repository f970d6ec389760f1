import json
import lzma
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, log_loss, recall_score, roc_auc_score
from support import QUICK, ROOT, cli_in_process, dask_cluster

from timeboxml import AutoClassifier, AutoRegressor, InputError

pytestmark = pytest.mark.filterwarnings("ignore")


def run(*arguments, code=0):
    done = cli_in_process(*arguments, code=code)
    return done.stdout, done.stderr


def customers(rows, seed, shift=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"<age>": random.normal(shift, size=rows), "noise": random.random(rows)})
    X["town"] = random.choice(["Bern", "Chur"], rows)
    left = X["<age>"] + random.normal(size=rows) > 1
    return X, pd.Series(np.where(left, "left", "stayed"), name="fate")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("after") / "model"
    AutoClassifier(**QUICK).fit(*customers(500, 0)).save(path)
    return path


def test_loading_and_explaining_import_no_plotting_or_search_code(saved):
    python = f"""
from timeboxml import AutoClassifier
model = AutoClassifier.load({str(saved)!r})
print(model.ensemble_, model.explain({{"<age>": 1, "noise": 0, "town": "Bern"}}))
"""
    unwanted = r"matplotlib|jinja2|lightgbm|timeboxml\.(search|strategies|report|runtime\.pool)"
    check = f"import re, sys\nprint([m for m in sys.modules if re.match({unwanted!r}, m)])"
    done = subprocess.run(
        [sys.executable, "-c", f"{python}\n{check}"], capture_output=True, text=True
    )
    assert "<age>" in done.stdout and done.stdout.endswith("\n[]\n"), done.stdout + done.stderr


def test_evaluate_agrees_with_scikit_learn_and_names_the_drift(saved, tmp_path):
    X, y = customers(400, 1, shift=0.7)
    spelt = pd.concat([y.str.upper(), pd.Series(["moved", None])], ignore_index=True)
    pd.concat([X, X[:2]], ignore_index=True).assign(Fate=spelt).to_csv(tmp_path / "t.csv")
    page = tmp_path / "page.html"
    out, err = run("evaluate", saved, tmp_path / "t.csv", "--json", "--threshold", 0.3, "-o", page)
    result, chance = json.loads(out), AutoClassifier.load(saved).predict_proba(X)[:, 0]
    scores = {score["metric"]: score for score in result["scores"]}
    assert scores["roc_auc"]["model"] == pytest.approx(roc_auc_score(y == "left", chance))
    assert scores["recall"]["model"] == pytest.approx(recall_score(y == "left", chance > 0.3))
    prior = np.full(400, np.mean(customers(500, 0)[1] == "left"))
    assert scores["log_loss"]["constant"] == pytest.approx(log_loss(y == "left", prior))
    counts = confusion_matrix(y == "left", chance > 0.3).tolist()
    assert result["confusion"] == {"labels": ["stayed", "left"], "counts": counts}
    assert [column["column"] for column in result["drift"]] == ["<age>"]
    assert "2 of 402 rows" in err and "'moved'" in err
    assert "&lt;age&gt;" in page.read_text("utf-8") and "Precision and recall" in page.read_text(
        "utf-8"
    )
    run("predict", saved, tmp_path / "t.csv", "--threshold", 0.3, "-o", tmp_path / "p.csv")
    assert ((pd.read_csv(tmp_path / "p.csv")["prediction"][:400] == "left") == (chance > 0.3)).all()


@pytest.mark.parametrize("target", [{}, {"Fate": None}, {"fate": "N/A"}])
@pytest.mark.parametrize(("shift", "drifted", "code"), [(0, [], 0), (1, ["<age>"], 3)])
def test_drift_is_found_without_labels(saved, tmp_path, target, shift, drifted, code):
    customers(300, 1, shift)[0].assign(**target).to_csv(table := tmp_path / "t.csv", index=False)
    result = json.loads(run("evaluate", saved, table, "--json", "--fail-on-drift", code=code)[0])
    assert [column["column"] for column in result["drift"]] == drifted
    assert result["rows"] == 300 and "scores" not in result
    assert "no values of 'fate'" in run("evaluate", saved, table, "-o", tmp_path / "page.html")[0]
    assert ("Drifted columns" in (tmp_path / "page.html").read_text("utf-8")) == bool(drifted)


def test_a_few_rows_get_no_all_clear(saved, tmp_path):
    customers(1, 1, 3)[0].to_csv(tmp_path / "t.csv", index=False)
    out = run("evaluate", saved, tmp_path / "t.csv")[0]
    assert out.startswith("1 row of") and "too few to tell" in out


def test_of_several_targets_those_with_labels_are_scored(one_fold, tmp_path):
    X = customers(200, 0)[0]
    y = pd.DataFrame({"rent": X["<age>"] + X["noise"], "price": X["<age>"] - X["noise"]})
    AutoRegressor(**QUICK).fit(X, y).save(tmp_path / "m")
    for rent in ({}, {"rent": None}):
        X.assign(price=y["price"], **rent).to_csv(tmp_path / "t.csv", index=False)
        out, err = run("evaluate", tmp_path / "m", tmp_path / "t.csv", "--json")
        assert json.loads(out)["scores"][0]["model"] > 0.8 and "no values of 'rent'" in err


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["evaluate", "--target", "fate"], "no column 'fate'"),
        (["evaluate", "--target", "town"], "no row has a label among 'left', 'stayed'"),
        (["evaluate", "-o", "out.csv"], ".html or .json"),
        (["predict", "--interval", 0.9], "leave out --interval"),
    ],
)
def test_bad_requests_get_one_line(saved, tmp_path, monkeypatch, arguments, said):
    monkeypatch.chdir(tmp_path)
    customers(30, 1)[0].to_csv("t.csv", index=False)
    err = run(arguments[0], saved, "t.csv", *arguments[1:], code=1)[1]
    assert said in err and err.count("\n") == 1


def test_a_group_is_warned_of_and_then_kept_together(one_fold, tmp_path):
    values = np.random.default_rng(0).normal(size=(100, 4)).repeat(6, axis=0)
    table = pd.DataFrame(values + np.random.default_rng(1).normal(0, 0.01, values.shape))
    table.columns = ["a", "b", "c", "y"]
    table.assign(patient=[f"P{n // 6}" for n in range(600)]).to_csv(tmp_path / "t.csv", index=False)
    fit = ["fit", tmp_path / "t.csv", "--target", "y", "--max-trials", 2, "--cores", 1]

    def claimed(*flags):
        out, err = run(*fit, "-o", tmp_path / "m", *flags)
        return float(re.search(r"Validation R²: (\S+)", out)[1]), "--group 'patient'" in err

    score, warned = claimed("--ignore", "patient")
    assert score > 0.7 and warned
    score, warned = claimed("--group", "Patient")
    assert score < 0.2 and not warned


def test_a_model_of_format_1_is_evaluated_and_says_what_it_lacks(tmp_path):
    stored = ROOT / "tests/stored/1"
    (tmp_path / "m").write_bytes(lzma.decompress((stored / "model.timebox.xz").read_bytes()))
    model, rows = AutoClassifier.load(tmp_path / "m"), pd.read_csv(stored / "predicted.csv")
    rows.assign(truth=model.predict(rows)).to_csv(tmp_path / "t.csv", index=False)
    out = run("evaluate", tmp_path / "m", tmp_path / "t.csv", "--target", "truth")[0]
    assert re.search(r"\naccuracy +1.0000", out) and "Drift was not checked" in out
    err = run("evaluate", tmp_path / "m", tmp_path / "t.csv", "--fail-on-drift", code=1)[1]
    assert "drift cannot be checked" in err
    assert model.ensemble_["weight"].sum() == pytest.approx(1, abs=0.01)
    with pytest.raises(InputError, match="an earlier release saved this model"):
        model.explain(rows)


def test_a_model_fitted_on_a_cluster_is_the_local_one(tmp_path):
    X, y = customers(200, 0)
    X.assign(fate=y).to_csv(table := tmp_path / "past.csv", index=False)
    fit = ["fit", table, "--target", "fate", "--max-trials", 2, "--cores", 1, "-o"]
    assert "learned from 200 of 200 rows" in run(*fit, tmp_path / "local")[0]
    with dask_cluster(tmp_path, 1) as (address, _):
        run(*fit, tmp_path / "spread", "--scheduler", address)
    local, spread = (AutoClassifier.load(tmp_path / name) for name in ("local", "spread"))
    assert spread.predict_proba(X) == pytest.approx(local.predict_proba(X))
