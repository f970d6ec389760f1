import json

import numpy as np
import pandas as pd
import pytest

from timeboxml import AutoRegressor
from timeboxml.cli.main import main

QUICK = "--max-trials 1 --cores 1"


def table(rows, seed, shift=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": random.normal(size=rows).round(3), "w": 1.5})
    frame["who"] = np.arange(rows) // 2 + 1000 * seed
    frame["town"] = random.choice(["Bern", "Chur"], rows)
    noise = random.normal(0, 0.3, (2, rows))
    return frame.assign(heat=frame["x"] + shift + noise[0], cool=noise[1] - frame["x"]).round(3)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table(200, 0).to_csv("train.csv", index=False)

    def run(line, code=0):
        assert main(line.split()) == code, capsys.readouterr()
        return "".join(capsys.readouterr())

    return run


def test_several_targets_from_fit_to_refit(run):
    roles = "--target heat --target COOL --weight w --group who --monotone x=1 --cv 2"
    assert "  cool: " in run(f"fit train.csv {roles} {QUICK} -o m")
    table(200, 1, shift=9).to_csv("new.csv", index=False)
    assert "share 'who' stay together in validation" in run("refit m new.csv")
    model = AutoRegressor.load("m-refit")
    assert list(model.schema_.query("kind != 'ignore'").index) == ["x", "town"]
    assert model.predict(table(50, 2))[:, 0].mean() == pytest.approx(9, abs=0.5)
    run("evaluate m-refit new.csv -o scores.json")
    with open("scores.json") as file:
        heat, cool = (one["scores"][0]["model"] for one in json.load(file)["targets"])
    assert heat > 0.8 and cool < 0.1  # The constraint forbids what would predict it.
    run("evaluate m-refit new.csv -o scores.html")
    run("report m-refit")


def test_a_validation_file_in_another_dialect_gives_the_same_score(run):
    held = table(80, 1, shift=1)
    held.to_csv("plain.csv", index=False)
    held.iloc[:, ::-1].rename(columns=str.upper).to_csv(
        "other.csv", sep=";", decimal=",", index=False
    )
    scores = []
    for name in ("plain.csv", "other.csv"):
        said = run(f"fit train.csv --target heat --ignore who --validation {name} {QUICK} -o m")
        model = AutoRegressor.load("m")
        assert "The 80 rows of" in said and model.result_.findings.score.rows == 80
        scores.append(model.validation_score_)
    assert scores[0] == pytest.approx(scores[1]) and scores[0] < 0.3


def test_a_fault_is_placed_in_its_own_file(run):
    held = table(80, 1).astype(object)
    held.loc[4, "x"], held.loc[7, "w"] = "oops", -1
    held.to_csv("held.csv", index=False)
    fit = f"fit train.csv --target heat --validation held.csv {QUICK}"
    assert "held.csv, line 6: 'oops'" in run(fit)
    assert "held.csv, line 9: the weight" in run(f"{fit} --weight w", 1)
    assert "other rows" in run("fit train.csv --target heat --validation train.csv", 1)
    assert "only fit takes several" in run("convert train.csv --target heat --target cool", 1)
