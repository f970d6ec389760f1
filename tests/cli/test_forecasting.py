"""The commands forecast and update, on the walk-through of docs/2-forecast.md."""

import json
import runpy
import shlex
import shutil
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from facilities import files_of_at_most, needs_file_size_limit
from support import QUICK, ROOT, cli_in_process
from walkthrough import walk

from timeboxml import AutoClassifier, AutoRegressor, InputError
from timeboxml.cli.parser import build_parser
from timeboxml.runtime.clock import now

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def run(line):
    """Run a command in this process, which saves the imports."""
    given = build_parser().parse_args(shlex.split(line, comments=True))
    given.started = now()
    module, function = given.handler
    assert getattr(import_module(f"timeboxml.cli.{module}"), function)(given) == 0


@pytest.fixture(scope="module")
def walked(tmp_path_factory):
    def keep_the_model(line):
        if line.startswith("timeboxml update"):
            shutil.copy("sales.timebox", "before.timebox")

    folder = tmp_path_factory.mktemp("walk")
    walk("docs/2-forecast.md", folder, keep_the_model)
    return folder / "examples", runpy.run_path(str(ROOT / "docs/example_data.py"))["weekly_sales"]()


@pytest.fixture
def rows(walked, tmp_path, monkeypatch):
    shutil.copytree(walked[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return walked[1]


def test_the_forecast_is_what_predict_gives_for_the_next_rows(rows):
    written, model = pd.read_csv("forecast.csv"), AutoRegressor.load("sales.timebox")
    wanted = rows[363:387].sort_values("store", kind="stable").drop(columns="visitors")
    assert list(written) == ["store", "week", "sales", "sales_low", "sales_high"]
    assert written[["store", "week"]].to_dict("list") == wanted[["store", "week"]].to_dict("list")
    np.testing.assert_allclose(written["sales"], model.predict(wanted))
    np.testing.assert_allclose(written.iloc[:, 3:], model.predict_interval(wanted))
    assert not np.allclose(written["sales"], AutoRegressor.load("before.timebox").predict(wanted))


def test_the_command_and_python_update_alike(rows):
    model = AutoRegressor.load("before.timebox").update(rows[360:363], rows["sales"][360:363])
    pd.testing.assert_frame_equal(
        model.forecast(8, rows), pd.read_csv("forecast.csv"), check_dtype=False
    )


@pytest.mark.parametrize(
    "spoil",
    [
        lambda new: new.drop(columns="visitors"),
        lambda new: new.assign(sales="many"),
        lambda new: new.assign(sales=None),
        lambda new: new.assign(week="22.04.2204"),
        lambda new: new[:0],
    ],
)
def test_a_refused_update_leaves_the_file(rows, tmp_path, spoil):
    spoil(rows[363:369]).to_csv("bad.csv", index=False)
    before = (tmp_path / "sales.timebox").read_bytes()
    with pytest.raises(InputError, match=r"^bad\.csv"):
        run("update sales.timebox bad.csv")
    assert (tmp_path / "sales.timebox").read_bytes() == before


@needs_file_size_limit
def test_a_full_disk_leaves_the_file(rows, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    with files_of_at_most(2000):
        done = cli_in_process("update", "before.timebox", "new-week.csv", code=1)
    assert len(done.stderr.splitlines()) == 1 and "before.timebox" in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.glob("*.*")} == before


def test_an_update_keeps_the_options_that_loading_blanks(rows):
    AutoRegressor.load("before.timebox").set_params(components={"own": "own.Model"}).save(
        "own.timebox"
    )
    run("update own.timebox new-week.csv")
    assert AutoRegressor.load("own.timebox", allow_pickle=True).components == {"own": "own.Model"}


def test_evaluate_gives_mase_and_wape_beside_the_seasonal_naive_forecast(rows, capsys):
    rows[360:384].to_csv("new.csv", index=False)
    capsys.readouterr()
    run("evaluate before.timebox new.csv --json")
    found = json.loads(capsys.readouterr().out)["by_series"]
    sales = rows["sales"].to_numpy().reshape(-1, 3)
    predicted = AutoRegressor.load("before.timebox").predict(rows[360:384]).reshape(-1, 3)
    changes = np.abs(sales[52:120] - sales[:68]).mean(axis=0)
    by_name = {one["series"]: one for one in found["each"]}
    for name, forecast in {"model": predicted, "seasonal_naive": sales[68:76]}.items():
        errors = np.abs(forecast - sales[120:128])
        assert found["all"][name] == pytest.approx(
            {"mase": (errors / changes).mean(), "wape": errors.sum() / sales[120:128].sum()}, 1e-3
        )
        assert by_name["South"][name]["mase"] == pytest.approx(
            errors[:, 1].mean() / changes[1], 1e-3
        )
    run("evaluate sales.timebox new.csv")
    assert "3 of the rows are no forecasts" in capsys.readouterr().out


def test_the_pages_plot_forecasts_with_bands_and_compare_them(rows, tmp_path):
    for name in ("sales.html", "week.html"):
        page = (tmp_path / name).read_text("utf-8")
        for part in ("Forecast of sales for West", "90% interval", "Seasonal-naive MASE", "2024"):
            assert part in page
    run("report sales.timebox")
    assert "No forecast is plotted: the forecast needs &#39;price&#39;" in (
        tmp_path / "sales.html"
    ).read_text("utf-8")


@pytest.mark.parametrize("gaps", [False, True])
def test_several_targets_are_forecast_updated_and_evaluated(rows, gaps, capsys):
    rows = rows.assign(
        week=pd.to_datetime(rows["week"], dayfirst=True), store=np.tile(["007", "08", "9"], 130)
    )
    rows = rows.drop(columns="price").assign(
        visitors=rows["visitors"].mask(gaps & (rows.index < 60))
    )
    rows[:360].to_parquet("old.parquet")
    rows[360:366].to_csv("new.csv", index=False)
    run("fit old.parquet --target sales --target visitors --series store --max-trials 3 --cores 1")
    capsys.readouterr()
    run("evaluate model.timebox new.csv --json")
    assert [
        one["by_series"]["all"]["rows"] for one in json.loads(capsys.readouterr().out)["targets"]
    ] == [6, 6]
    run("update model.timebox new.csv")
    run("forecast model.timebox --periods 1")
    written, model = (
        pd.read_csv("forecast.csv", dtype={"store": str}),
        AutoRegressor.load("model.timebox"),
    )
    assert written.iloc[:, :2].to_numpy().tolist() == [
        [s, "2024-05-06"] for s in ("007", "08", "9")
    ]
    np.testing.assert_allclose(written[["sales", "visitors"]], model.predict(rows[366:369]))
    np.testing.assert_allclose(
        written.iloc[:, 4:], model.predict_interval(rows[366:369]).reshape(3, 4)
    )
    assert len(model.result_.record.by_series) == 2


def test_a_model_without_next_periods_says_why(rows):
    X, y = rows[["week", "price"]][:150], rows["sales"][:150]
    irregular = X.assign(week=np.random.default_rng(0).exponential(size=150).cumsum())
    quick = {**QUICK, "max_trials": 1, "cv": 2}
    for cause, model in {
        "is a classifier": AutoClassifier(**quick).fit(X, y > 900),
        "no column of times": AutoRegressor(**quick, time_order=False).fit(X, y),
        "no regular step": AutoRegressor(**quick, time_order="week").fit(irregular, y),
        "one row for each series and time": AutoRegressor(**quick, time_order="week").fit(X, y),
    }.items():
        model.save("other.timebox")
        for line in ("forecast other.timebox --periods 2", "update other.timebox new-week.csv"):
            with pytest.raises(InputError, match=f"^other.timebox: .*{cause}"):
                run(line)
