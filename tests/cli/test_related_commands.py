"""The commands with related tables in files."""

import json
from unittest.mock import patch

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from shop_tables import shop

from timeboxml import AutoRegressor, InputError
from timeboxml.cli import new_rows
from timeboxml.cli.main import main
from timeboxml.fitting.related_tables import TableReading
from timeboxml.runtime.clock import Deadline

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X, y, TABLES = shop(40)
#: Neighbouring keys of 64 bits, which a float would merge.
KEYS = {key: 2**63 + at for at, key in enumerate(TABLES["customers"]["customer_id"])}
X, *_ = frames = [
    frame.assign(customer_id=frame["customer_id"].map(KEYS)) if "customer_id" in frame else frame
    for frame in (X, *TABLES.values())
]
TABLES = dict(zip(TABLES, frames[1:]))
FIT = ["--target", "spend", "--time-order", "cutoff", "--max-trials", 1, "--cores", 1]


def run(*words):
    """Run a command in this process, with its errors raised instead of printed."""
    with patch("signal.signal"):
        assert main.__wrapped__(list(map(str, words))) == 0


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder as people have it: the tables in three formats, beside the rows to fit and test."""
    folder = tmp_path_factory.mktemp("shop")
    X.assign(spend=y).to_csv(folder / "train.csv", index=False)
    X.assign(spend=y)[-40:].to_csv(folder / "test.csv", index=False)
    TABLES["customers"].to_csv(folder / "customers.csv.gz", index=False)
    TABLES["orders"].to_csv(folder / "orders.csv", index=False, sep=";", decimal=",")
    TABLES["lines"].to_parquet(folder / "lines.parquet")
    (folder / "README.md").write_text("Not a table.")
    words = ["--tables", folder, "--ignore", "customer_id", "--type", "customers.note=ignore"]
    run("fit", folder / "train.csv", *FIT, *words, "-o", folder / "model.timebox")
    return folder


def test_files_and_frames_and_the_flat_table_give_one_prediction(folder, tmp_path):
    model, rows, output = folder / "model.timebox", folder / "test.csv", tmp_path / "out.csv"
    expected = AutoRegressor.load(model).predict(X[-40:], tables=TABLES)
    assert pd.Series(expected).corr(y[-40:].reset_index(drop=True)) > 0.5
    assert_allclose(AutoRegressor.load(model).predict(X[-40:], tables=folder), expected)
    files = [folder / "orders.csv", folder / "customers.csv.gz", f"Lines={folder}/lines.parquet"]
    run("features", model, rows, "--tables", *files, "-o", tmp_path / "flat.csv")
    for words in ([rows, "--tables", folder, "--explain", 1], [tmp_path / "flat.csv"]):
        run("predict", model, *words, "--interval", 0.8, "--keep", "customer_id", "-o", output)
        written = pd.read_csv(output)
        assert_allclose(written["spend"], expected, rtol=1e-5)
        assert written["customer_id"].tolist() == list(KEYS.values())
    with pytest.raises(
        InputError, match="needs 'customers', 'lines', 'orders'; give each in --tab"
    ):
        run("predict", model, rows, "-o", output)


@pytest.mark.parametrize("command", ["predict", "features", "refit"])
def test_no_table_of_a_folder_is_written_over(folder, command):
    words = [folder / "model.timebox", folder / "test.csv", "--tables", folder]
    with pytest.raises(InputError, match=r"orders.csv: is an input"):
        run(command, *words, "-o", folder / "orders.csv")


def test_features_are_the_same_in_slices(folder, tmp_path, monkeypatch):
    words = ["features", folder / "model.timebox", folder / "test.csv", "--tables", folder, "-o"]
    run(*words, tmp_path / "whole.csv")
    count = len(AutoRegressor.load(words[1]).result_.inputs.related.features)
    monkeypatch.setattr(new_rows, "_FLAT_SLICE_CELLS", 25 * count)
    run(*words, tmp_path / "sliced.csv")
    pd.testing.assert_frame_equal(
        *(pd.read_csv(tmp_path / f"{n}.csv") for n in ("whole", "sliced"))
    )


def test_refit_evaluate_and_report(folder, tmp_path, capsys):
    model, tables = tmp_path / "new.timebox", ["--tables", folder]
    run("refit", folder / "model.timebox", folder / "train.csv", *tables, "-o", model)
    assert "\n  orders: 1,000 rows, time 'placed'; customer_id -> " in capsys.readouterr().out
    run("evaluate", model, folder / "test.csv", *tables, "--json")
    assert json.loads(capsys.readouterr().out)["rows"] == 40
    run("report", model)
    page = model.with_suffix(".html").read_text("utf-8")
    drawing = page[page.index("Tables, with arrows") :].partition("</svg>")[0]
    assert all(text in drawing for text in ("<svg", ">customers<", "time of its row in orders"))
    assert "Table importance" in page and "lines.order_id -&gt; orders.order_id" in page


def test_a_question_names_the_flag_that_answers_it(folder, tmp_path):
    TABLES["orders"].assign(shipped="2024-05-05").to_csv(orders := tmp_path / "o.csv", index=False)
    words = ["fit", folder / "train.csv", *FIT, "-o", tmp_path / "m", "--tables", orders]
    with pytest.raises(InputError, match="--table-time o=COLUMN, or --table-time o=none"):
        run(*words)
    with pytest.raises(
        InputError, match=r"o.csv: .* --relation 'o.customer_id -> main.customer_id'"
    ):
        run(*words, "--table-time", "o=placed", "--relation", "main.customer_id->o.customer_id")


@pytest.mark.parametrize(
    ("limit", "option"),
    [({"memory": 1e6}, "memory_gb"), ({"deadline": Deadline(0)}, "time_budget")],
)
def test_a_file_that_is_too_large_is_refused_and_never_sampled(tmp_path, limit, option):
    (tmp_path / "log.csv").write_text("customer_id,amount\n" + "12345,67.89\n" * 1_500_000)
    with pytest.raises(InputError, match=f"log.csv: is too large .* larger {option}"):
        TableReading(**limit).at_fit(tmp_path, X, ())


def test_a_warning_names_the_line_of_the_main_file(folder, tmp_path, capsys):
    X.assign(spend=y.mask(y.index == y.index[20], 1e6)).to_csv(tmp_path / "t.csv", index=False)
    tables = [folder / "orders.csv", folder / "customers.csv.gz"]
    run("fit", tmp_path / "t.csv", *FIT, "--tables", *tables, "-o", tmp_path / "m")
    assert "line 22 (1,000,000)" in capsys.readouterr().err
