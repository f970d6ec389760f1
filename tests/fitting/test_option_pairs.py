"""Every pair of options keeps both effects through the whole life of a model.

Each pair goes through one entry point, and all options together go through both.
"""

import json
import warnings
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from facilities import onnx_session
from sklearn.metrics import r2_score

from timeboxml import AutoRegressor, InputError
from timeboxml.cli.main import main
from timeboxml.engine.loop import EARLIER
from timeboxml.strategies import run

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OPTIONS = (
    *("text", "time", "series", "groups", "weights", "folds", "targets", "monotone", "limits"),
    "tables",
)
SHOP_LEVELS = np.array([2.0, -2.0, 1.0, -1.0])
DAYS, FIRST_HELD_DAY = 90, 70
FILLER = np.array(
    [
        "please",
        "help",
        "my",
        "the",
        "again",
        "today",
        "since",
        "still",
        "order",
        "cannot",
        "why",
        "need",
        "thanks",
    ]
)


#: Each buyer has one order before every row's day, and one after all, which would mislead.
BUYERS = np.arange(1000, 1120)
SPENT = np.random.default_rng(0).uniform(-3, 3, len(BUYERS)).round(2)
ORDERS = pd.DataFrame({"buyer_id": BUYERS, "day": -1, "amount": SPENT})
LATER_ORDERS = ORDERS.assign(day=DAYS, amount=50 * SPENT[::-1])


def is_timed(on):
    return bool({"time", "series"} & set(on))


def related(on):
    """Return the keyword for the related tables, whose file is written too."""
    if "tables" not in on:
        return {}
    orders = pd.concat([ORDERS, LATER_ORDERS]) if is_timed(on) else ORDERS.drop(columns="day")
    orders.to_csv("orders.csv", index=False)
    return {"tables": {"orders": orders}}


def related_flags(on):
    return ["--tables", "orders.csv"] if related(on) else []


def table(on, seed, level=0.0):
    """Shuffled rows whose target has a part that each option is needed for."""
    random, rows = np.random.default_rng(seed), 4 * DAYS
    day, shop = np.divmod(random.permutation(rows), 4)
    frame = pd.DataFrame({"x": random.uniform(-2, 2, rows).round(3), "day": day, "shop": shop})
    y = level + frame["x"] + random.normal(0, 0.2, rows)
    if "text" in on:
        urgent = random.random(rows) < 0.5
        words = [" ".join(random.choice(FILLER, 7)) for _ in range(rows)]
        frame["note"] = [f"{'urgent' if u else 'whenever'} {own}" for u, own in zip(urgent, words)]
        y += 4 * urgent - 2
    if "series" in on:
        y += SHOP_LEVELS[shop]
    if "groups" in on:
        frame["who"] = 100 * shop + day // 8
    if "tables" in on:
        buyers = random.integers(len(BUYERS), size=rows)
        frame["buyer_id"] = BUYERS[buyers]
        y += SPENT[buyers]
    if "monotone" in on:
        y -= 1.5 * frame["x"].between(0, 0.5)
    if "weights" in on:
        frame["w"] = random.choice([1, 0.001], rows, p=[0.7, 0.3])
        y += 8 * (frame["w"] < 1)
    return frame.assign(
        y=y, **({"cost": -100 * frame["x"] ** 2 + 300 * y} if "targets" in on else {})
    )


def megabytes(on):
    return 0.15 if on == OPTIONS else 0.06


def targets(on):
    return ["y", "cost"] if "targets" in on else ["y"]


def by_command(on, frame, trials=None):
    """Fit so many trials, or without any refit, and leave the model in the file `m`."""
    held = (frame["day"] >= FIRST_HELD_DAY) & ("folds" in on)
    frame[~held].to_csv("train.csv", index=False)
    frame[held].to_csv("held.csv", index=False)
    flags = {
        "time": "--time-order day" + ("" if "series" in on else " --series none"),
        "series": "--time-order day --series shop",
        "groups": "--group who",
        "weights": "--weight w",
        "targets": "--target cost",
        "monotone": "--monotone x=1",
        "limits": f"--max-model-mb {megabytes(on)}",
    }
    words = f"fit train.csv --target y --cores 1 --checkpoint trials --max-trials {trials} "
    words += " ".join(flags.get(name, "") for name in on if name != "time" or "series" not in on)
    words = (words if trials else "refit m train.csv") + " -o m "
    words += " ".join(related_flags(on))
    assert main([*words.split(), *(["--validation", "held.csv"] if "folds" in on else [])]) == 0


def in_python(on, frame, trials=None):
    held = (frame["day"] >= FIRST_HELD_DAY).to_numpy()
    cv = [(np.flatnonzero(~held), np.flatnonzero(held))] if "folds" in on else None
    X = frame.drop(columns=["y", "cost", "w", "who"], errors="ignore")
    rows = X, frame[targets(on)].squeeze(), frame.get("w"), frame.get("who")
    if not trials:
        return AutoRegressor.load("m").refit(*rows, cv=cv, **related(on)).save("m")
    AutoRegressor(
        time_order="day" if is_timed(on) else None,
        series="shop" if "series" in on else False,
        cv=cv,
        monotone={"x": 1} if "monotone" in on else None,
        max_model_mb=megabytes(on) if "limits" in on else None,
        max_trials=trials,
        n_jobs=1,
        checkpoint="trials",
    ).fit(*rows, **related(on)).save("m")


def assert_validated_as_asked(on, validation):
    problem, splits = validation.evaluator.problem, validation.evaluator.splits
    assert problem.chronological == is_timed(on)
    assert bool(problem.timeline and problem.timeline.series) == ("series" in on)
    for split in splits:
        if problem.chronological:
            assert problem.times[split.fit].max() <= problem.times[split.score].min()
        if "groups" in on:
            assert len(set(problem.groups)) == 4 * -(-DAYS // 8)
            assert not set(problem.groups[split.fit]) & set(problem.groups[split.score])
    if "folds" in on:
        assert [len(split.score) for split in splits] == [4 * (DAYS - FIRST_HELD_DAY)]


def assert_predicts_as_asked(on, level):
    """Judge the saved model on new rows, of which only those of full weight count."""
    model, new = AutoRegressor.load("m"), table(on, 9, level)
    new = new[new["w"] == 1] if "weights" in on else new
    truth = new[targets(on)].to_numpy()

    def predicted(rows):
        return model.predict(rows, **related(on)).reshape(len(rows), -1)

    assert r2_score(truth, predicted(new), multioutput="raw_values").min() > 0.5
    assert abs(np.mean(truth[:, 0] - predicted(new)[:, 0])) < 0.6
    low, high = model.predict_interval(new, 0.8, **related(on)).reshape(*truth.shape, 2).T
    assert ((low <= truth.T) & (high >= truth.T)).mean(axis=1).min() > 0.6
    assert np.mean(high[0] - low[0]) < 5.5  # Rows of little weight lie 8 higher.
    if "text" in on:
        calm = new.assign(note=new["note"].str.replace("urgent", "whenever"))
        urgent = calm.assign(note=calm["note"].str.replace("whenever", "urgent"))
        assert np.mean(predicted(urgent) - predicted(calm), axis=0)[0] > 2
    if "series" in on:
        assert np.mean(predicted(new.assign(shop=0)) - predicted(new.assign(shop=1)), axis=0)[0] > 2
    if "monotone" in on:
        line = new.iloc[np.repeat(np.arange(5), 40)].assign(x=np.tile(np.linspace(-2, 2, 40), 5))
        assert (np.diff(predicted(line).reshape(5, 40, -1), axis=1) >= -1e-6).all()
    if "tables" in on:
        most, least = (new.assign(buyer_id=BUYERS[at]) for at in (SPENT.argmax(), SPENT.argmin()))
        assert np.mean(predicted(most) - predicted(least), axis=0)[0] > 2
    if "limits" in on:
        assert Path("m").stat().st_size <= megabytes(on) * 1e6
    return model


def assert_evaluated_as_fitted(on, model, new, names_weights):
    new.to_csv("new.csv", index=False)
    flags = ["--weight", "w"] if "weights" in on and names_weights else []
    assert main(["evaluate", "m", "new.csv", "-o", "scores.json", *flags, *related_flags(on)]) == 0
    found = json.loads(Path("scores.json").read_text())
    scores = [one["scores"][0]["model"] for one in found.get("targets", [found])]
    options = {"sample_weight": new.get("w"), "multioutput": "raw_values"}
    predicted = model.predict(new, **related(on))
    assert scores == pytest.approx(r2_score(new[targets(on)], predicted, **options))


def assert_exported_whole(on, model, new):
    """Words have no ONNX form, which the export must say instead of predicting without them."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        if "text" in on:
            with pytest.raises((InputError, UserWarning), match="ONNX"):
                model.to_onnx()
            return
    new = model.transform(new, **related(on)) if "tables" in on else new
    assert main(["export", "m", "-o", "m.onnx"]) == 0
    session = onnx_session("m.onnx")
    rows = {
        one.name: new[one.name].astype(str).to_numpy(object)
        if "string" in one.type
        else new[one.name].to_numpy(float)
        for one in session.get_inputs()
    }
    expected = model.predict(new)
    np.testing.assert_allclose(session.run(None, rows)[-1], expected, atol=1e-3 * expected.std())


CASES = [
    *((pair, [in_python, by_command][at % 2]) for at, pair in enumerate(combinations(OPTIONS, 2))),
    (OPTIONS, in_python),
    (OPTIONS, by_command),
]


@pytest.mark.parametrize(
    ("on", "fit"), CASES, ids=lambda part: getattr(part, "__name__", None) or "+".join(part)
)
def test_each_option_keeps_its_effect(on, fit, tmp_path, monkeypatch, request):
    if "series" not in on:  # One origin has too few errors for the intervals' coverage to hold.
        request.getfixturevalue("one_fold")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("timeboxml.related.selection.FINAL_ROUNDS", 0)  # Only for speed.
    answers, search = [], run.fit
    monkeypatch.setattr(run, "fit", lambda *given: answers.append(search(*given)) or answers[-1])

    fit(on, table(on, 0), trials=2)
    fit(on, table(on, 0), trials=1)
    resumed = assert_predicts_as_asked(on, level=0)
    assert list(resumed.history_["detail"] == EARLIER) == [True, True, False]

    fit(on, table(on, 1, level=3))
    model, new = assert_predicts_as_asked(on, level=3), table(on, 2, level=3)
    assert len(answers) == 3
    for answer in answers:
        assert_validated_as_asked(on, answer.validation)
    assert_evaluated_as_fitted(on, model, new, names_weights=fit is in_python)
    assert_exported_whole(on, model, new)
