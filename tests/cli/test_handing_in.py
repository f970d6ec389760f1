"""The commands that hand a model's work on: predict --like, several targets, and export."""

import numpy as np
import pandas as pd
import pytest
from facilities import onnx_session
from hypothesis import given
from hypothesis import strategies as st
from support import QUICK

from timeboxml import AutoClassifier, AutoRegressor
from timeboxml.cli.main import main
from timeboxml.data.tables.output_columns import OutputColumn, distinct_names
from timeboxml.ensemble.fitted_model import FittedModel

pytestmark = pytest.mark.filterwarnings("ignore")
X = pd.DataFrame({"x": np.linspace(-1, 1, 60), "town": ["Bern", "Zug"] * 29 + ["Chur"] * 2})
TARGETS = {
    "binary": pd.Series((X["x"] > 0.2).astype(int), name="won"),
    "classes": pd.Series(np.digitize(X["x"], [-0.3, 0.3]) + 1, name="grade"),
    "number": pd.Series(3 * X["x"], name="price"),
    "several": pd.DataFrame({"low": X["x"] - 5, "high": 2 * X["x"] + 5}),
}
TABLE = "id,x,town\n007,-0.9,Bern\n7,0.9,Zug\nb,0.1,Bern\n"
NEW = pd.DataFrame({"x": [-0.9, 0.9, 0.1], "town": ["Bern", "Zug", "Bern"]})


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, found = tmp_path_factory.mktemp("models"), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("timeboxml.search.rules._VALIDATION_RULES", (("one", 1, lambda shape: True),))
        for name, y in TARGETS.items():
            kind = AutoClassifier if name in ("binary", "classes") else AutoRegressor
            found[name] = kind(**{**QUICK, "max_trials": 1}).fit(X, y), folder / name
            found[name][0].save(folder / name)
    return found


@pytest.fixture
def command(models, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(name, model, *flags, code=0, **files):
        for stem, text in {"test": TABLE, **files}.items():
            (tmp_path / f"{stem}.csv").write_bytes(text.encode())
        assert main([name, str(models[model][1]), *flags]) == code
        return capsys.readouterr()

    return run


def written():
    return pd.read_csv("predictions.csv", dtype={"id": str})


@pytest.mark.parametrize(
    ("model", "header", "cells", "flags", "method", "columns"),
    [
        ("binary", "won", ["0", "1", "0"], [], "predict", [0]),
        ("binary", "won", ["0.5"] * 3, [], "predict_proba", [1]),
        ("binary", "won", ['"0,5"'] * 3, [], "predict_proba", [1]),
        ("binary", "probability_0", ["0.5"] * 3, [], "predict_proba", [0]),
        ("binary", "TARGET", ["0"] * 3, ["--answer", "probabilities"], "predict_proba", [1]),
        ("binary", "won", [""] * 3, ["--answer", "labels"], "predict", [0]),
        ("classes", "grade", ["1"] * 3, [], "predict", [0]),
        ("classes", "Class_3,Class_1,Class_2", ["1,0,0"] * 3, [], "predict_proba", [2, 0, 1]),
        ("classes", "2,1,3", ["1,0,0"] * 3, [], "predict_proba", [1, 0, 2]),
        ("number", "SalePrice", ["0"] * 3, [], "predict", [0]),
        ("several", "High,low", ["0,0"] * 3, [], "predict", [1, 0]),
    ],
)
def test_the_samples_ids_columns_and_order(
    command, models, model, header, cells, flags, method, columns
):
    sample = "\n".join([f"id,{header}", *map(",".join, zip(["b", "007", "7"], cells))])
    command("predict", model, "test.csv", "--like", "sample.csv", *flags, sample=sample)
    assert list(written()) == ["id", *header.split(",")]
    assert written()["id"].tolist() == ["b", "007", "7"]
    expected = getattr(models[model][0], method)(NEW).reshape(3, -1)[[2, 0, 1]][:, columns]
    np.testing.assert_allclose(written().iloc[:, 1:], expected)


def test_ids_that_number_the_rows_need_not_be_in_the_table(command, models):
    command(
        "predict", "number", "test.csv", "--like", "sample.csv", sample="ImageId,y\n1,0\n2,0\n3,0\n"
    )
    assert written()["ImageId"].tolist() == [1, 2, 3]
    np.testing.assert_allclose(written()["y"], models["number"][0].predict(NEW))


def test_an_unnamed_index_stays_unnamed(command, tmp_path):
    command("predict", "binary", "test.csv", "--like", "sample.csv", sample=",won\n0,0\n1,1\n2,0\n")
    assert (tmp_path / "predictions.csv").read_text().split()[:3] == [",won", "0,0", "1,1"]


@pytest.mark.parametrize("header", ["id,won,", "id,won,,,", "id,,won", ",id,won,", "id,"])
@pytest.mark.parametrize("table", [TABLE, TABLE.replace("\n", ",\n")], ids=["plain", "trailing"])
def test_empty_nameless_columns_stay_as_they_are(command, tmp_path, header, table):
    def line(id_, won):
        filled = header if "won" in header else f"{header}{won}"
        return filled.replace("id", id_).replace("won", won)

    lines = [line("007", "1"), line("7", "0")] if "won" in header else ["007,", "7,"]
    sample = "\n".join([header, *lines, "," * header.count(","), ""])
    flags = "--like", "sample.csv", "--answer", "labels"
    command("predict", "binary", "test.csv", *flags, sample=sample, test=table)
    expected = [header, line("007", "0"), line("7", "1")]
    assert (tmp_path / "predictions.csv").read_text().split() == expected


def test_rows_that_the_sample_lacks_are_left_out_with_a_warning(command):
    said = command(
        "predict", "number", "test.csv", "--like", "sample.csv", sample="price,ID\n0,7\n"
    )
    assert "2 rows are left out" in said.err
    assert list(written()) == ["price", "ID"]


@pytest.mark.parametrize(
    ("model", "files", "message"),
    [
        (
            "number",
            {"sample": "id,y\n7,0\n07,0\n"},
            "sample.csv, line 3: test.csv has no row whose 'id' is '07'",
        ),
        ("number", {"sample": "id,y\n7,0\n7,0\n"}, "sample.csv, line 3: 'id' is '7', as in line 2"),
        (
            "number",
            {"sample": "id,y\n7,0\n", "test": TABLE + "7,0,Zug\n"},
            "test.csv, line 5: 'id' is '7'",
        ),
        ("number", {"sample": "id,y\n7,0\n,0\n"}, "line 3: 'id' is empty"),
        ("number", {"sample": "key,y\n7,0\n"}, "the table has no column 'key'"),
        ("number", {"sample": "n,y\n0,0\n1,0\n"}, "has 2 rows and test.csv has 3"),
        ("number", {"sample": "id,a,b\n7,0,0\n"}, "'a', 'b' are not the model's targets"),
        ("several", {"sample": "id,low\n7,0\n"}, "are not the model's targets, 'low', 'high'"),
        ("binary", {"sample": "id,won\n7,0\nb,0\n"}, "may want labels or probabilities"),
        ("binary", {"sample": "id,won\n7,False\n"}, "and the classes are 0, 1"),
        ("classes", {"sample": "id,1,2\n7,0,0\n"}, "are not the model's classes"),
    ],
)
def test_an_unclear_sample_gets_one_line(command, tmp_path, model, files, message):
    said = command("predict", model, "test.csv", "--like", "sample.csv", code=1, **files)
    assert message in said.err
    assert said.err.count("\n") == 1
    assert not (tmp_path / "predictions.csv").exists()


def test_several_targets_each_get_their_columns(command, models):
    flags = "--quantiles", "0.1,0.9", "--interval", "0.5", "--explain", "1"
    command("predict", "several", "test.csv", *flags)
    model = models["several"][0]
    np.testing.assert_allclose(written()[["low", "high"]], model.predict(NEW))
    np.testing.assert_allclose(written()["high_q0.1"], model.predict_quantiles(NEW, [0.1])[:, 1, 0])
    np.testing.assert_allclose(written()["low_high"], model.predict_interval(NEW, 0.5)[:, 0, 1])
    np.testing.assert_allclose(written()["high_effect_1"], model.explain(NEW)["high"]["x"])


def test_no_output_takes_the_place_of_a_target_or_a_kept_column(command, models, tmp_path):
    names = ["t", "t_low", "t_q0.1", "t_reason_1"]
    y = pd.DataFrame({name: X["x"] + 10 * at for at, name in enumerate(names)})
    model = AutoRegressor(max_trials=1, n_jobs=1, cv=2).fit(X, y)
    models["alike"] = model, tmp_path / "alike"
    model.save(tmp_path / "alike")
    flags = "--quantiles 0.1 --interval 0.5 --explain 1 --keep t --keep predicted_t"
    table = NEW.assign(t=-1, predicted_t=-2).to_csv(index=False)
    said = command("predict", "alike", "test.csv", *flags.split(), test=table)
    found = written()
    assert found.shape[1] == 2 + 4 * 7 and (found[["t", "predicted_t"]] == [-1, -2]).all(axis=None)
    np.testing.assert_allclose(found[["predicted_predicted_t", *names[1:]]], model.predict(NEW))
    np.testing.assert_allclose(found["interval_t_low"], model.predict_interval(NEW, 0.5)[:, 0, 0])
    quantiles = model.predict_quantiles(NEW, [0.1])[:, 0, 0]
    np.testing.assert_allclose(found["quantile_t_q0.1"], quantiles)
    assert set(found["explanation_t_reason_1"]) <= set(X) and "'interval_t_low'" in said.err


ALIKE_NAMES = st.sampled_from(["y", "predicted_y", "class_y", "predicted_predicted_y", "z"])


@given(
    st.sets(ALIKE_NAMES), st.lists(st.tuples(st.sampled_from(["predicted", "class"]), ALIKE_NAMES))
)
def test_all_names_differ_and_a_free_one_is_given_as_wanted(kept, wanted):
    names = distinct_names(kept, [OutputColumn(*column, None) for column in wanted])
    assert len({*kept, *names}) == len(kept) + len(wanted)
    asked = [name for _, name in wanted]
    assert all(names[asked.index(name)] == name for name in set(asked) - kept)


@pytest.mark.parametrize("line", ["evaluate all.csv", "predict all.csv --explain 1"])
def test_rows_are_predicted_once_for_all_targets(command, monkeypatch, line):
    counts, predict = [], FittedModel.predict

    def counted(model, rows, *more):
        counts[-1] += rows.shape[0]
        return predict(model, rows, *more)

    monkeypatch.setattr(FittedModel, "predict", counted)
    name, *flags = line.split()
    table = pd.concat([X, TARGETS["number"], TARGETS["several"]], axis=1).to_csv(index=False)
    for model in ("number", "several"):
        counts.append(0)
        command(name, model, *flags, all=table)
    assert counts[0] == counts[1] >= len(X)


def test_export_states_its_inputs_and_what_it_loses(command):
    said = command("export", "binary", "--threshold", "1")
    assert "Each number is a float64" in said.out
    assert "1 of 'town'" in said.err
    session = onnx_session("model.onnx")
    assert session.run(["label"], {"x": np.ones(1), "town": np.array(["Zug"])})[0] == [0]
    assert not command("export", "binary", "--levels-from", "train.csv", train=X.to_csv()).err
