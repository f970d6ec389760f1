import html.parser
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from facilities import files_of_at_most, needs_file_size_limit
from support import cli, cli_in_process

from timeboxml.data.automl import DatasetFiles, load_dataset, read_outline

QUICK = ["--max-trials", 3, "--cores", 1]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("tables"), np.random.default_rng(0)
    frame = pd.DataFrame(
        {"id": [f"c{n}" for n in range(200)], "<script>": random.normal(size=200).round(3)}
    )
    frame["town"] = random.choice(["Bern", "Chur"], 200)
    frame["y"] = np.where(
        (frame["<script>"] > 0) & (frame["town"] == "Bern"), "=1+1", "<script>$x$"
    )
    frame.to_csv(folder / "t.csv", index=False)
    done = cli_in_process("fit", folder / "t.csv", "--target", "Y", "-o", folder / "m", *QUICK)
    (folder / "fit.txt").write_text(done.stdout + done.stderr, "utf-8")
    return folder


def test_fit_says_what_it_inferred(folder):
    said = (folder / "fit.txt").read_text("utf-8")
    assert all(
        text in said
        for text in ("binary classification", "Category columns: town", "looks like an id")
    )


def test_predict_matches_columns_by_name_in_any_dialect(folder, tmp_path):
    frame = pd.read_csv(folder / "t.csv")
    other = (
        frame[["town", "id", "<script>"]]
        .rename(columns=str.upper)
        .assign(TOWN=frame["town"].str.upper())
    )
    other.to_csv(tmp_path / "other.csv", index=False, sep=";", decimal=",")
    for name, table in (("a", folder / "t.csv"), ("b", tmp_path / "other.csv")):
        cli_in_process("predict", folder / "m", table, "--keep", "none", "-o", tmp_path / name)
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text()
    answer = pd.read_csv(tmp_path / "a")
    assert list(answer) == ["y", "probability_<script>$x$", "probability_=1+1"]
    assert (answer["y"] == frame["y"].replace("=1+1", "'=1+1")).mean() > 0.95


@pytest.mark.parametrize("name", ["p.csv", "p.parquet", "p.xlsx"])
def test_predict_writes_a_row_for_each_row_and_keeps_cells_as_they_are(folder, tmp_path, name):
    rows = "007;1,50;Bern\n;;\nNA;lots;bern\n" + "x;-2;Chur\n" * 3
    (tmp_path / "t.csv").write_text(f"id;<script>;town\n{rows}")
    flags = "--keep", "ID", "--keep", "<script>", "-o", tmp_path / name
    done = cli_in_process("predict", folder / "m", tmp_path / "t.csv", *flags)
    assert "line 4: 'lots'" in done.stderr and "(line 3)" in done.stderr
    read = {"csv": pd.read_csv, "xlsx": pd.read_excel}.get(name[2:])
    answer = (
        read(tmp_path / name, dtype=str, na_filter=False)
        if read
        else pd.read_parquet(tmp_path / name)
    )
    kept = answer.iloc[:, :2].fillna("").to_numpy().tolist()
    assert kept == [row.split(";")[:2] for row in rows.splitlines()]


def test_an_unreadable_column_is_refused_and_no_file_is_written(folder, tmp_path):
    (tmp_path / "t.csv").write_text("<script>,town\n" + "Bern,1.5\n" * 9)
    done = cli_in_process(
        "predict", folder / "m", tmp_path / "t.csv", "-o", tmp_path / "out.xlsx", code=1
    )
    assert "'<script>' is not a number" in done.stderr and done.stderr.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


@needs_file_size_limit
def test_a_full_temporary_folder_gets_one_line_in_any_locale(tmp_path):
    rows = "".join(f"{n % 97},{n % 2}\n" for n in range(20_000))
    (tmp_path / "t.csv").write_bytes(f"Größe,y\n{rows}".encode())
    with files_of_at_most(50_000):
        done = cli(
            *("fit", "t.csv", "--target", "y", "--budget", 60),
            code=1,
            cwd=tmp_path,
            env={**os.environ, "PYTHONIOENCODING": "ascii"},
        )
    assert "set TMPDIR" in done.stderr and done.stderr.count("\n") == 1


def test_a_missing_column_is_named_and_the_old_output_kept(folder, tmp_path):
    (tmp_path / "t.csv").write_text("id,town\na,Bern\n")
    (tmp_path / "out").write_text("earlier")
    done = cli_in_process(
        "predict", folder / "m", tmp_path / "t.csv", "-o", tmp_path / "out", code=1
    )
    assert "no column '<script>'" in done.stderr and done.stderr.count("\n") == 1
    assert (tmp_path / "out").read_text() == "earlier"


def test_the_report_is_self_contained_and_names_stay_text(folder):
    cli_in_process("report", folder / "m")
    tags, links, texts = set(), set(), set()

    class Reader(html.parser.HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.add(tag)
            links.update(value[:1] for name, value in attributes if name.endswith(("href", "src")))

        def handle_data(self, data):
            texts.add(data.strip())

    Reader().feed((folder / "m.html").read_text("utf-8"))
    assert "script" not in tags and links <= {"#", "d"}
    assert {"<script>", "Column importance", "Blend", "Best trials"} <= texts
    assert any(text.startswith(("More time", "More trials")) for text in texts)


def test_convert_gives_a_data_set_that_runs(folder, tmp_path):
    cli_in_process(
        "convert", folder / "t.csv", "--target", "y", "-o", tmp_path, "--name", "../my_set"
    )
    data = load_dataset(read_outline(DatasetFiles(tmp_path / "input/my-set", "my-set")))
    assert (data.train.shape, data.info["feat_types"]) == ((134, 2), ["Numerical", "Categorical"])
    limits = ("--max-trials", 1, "--cores", 1, "--budget", 300)
    line = cli("run", tmp_path, tmp_path / "out", *limits).stdout.splitlines()[4]
    assert float(line.partition("(2·AUC - 1)")[2].split()[0]) > 0.9
    cli_in_process("report", tmp_path / "out")
    assert "More trials would probably help" in (tmp_path / "out/report.html").read_text("utf-8")


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "timeboxml", "--help"],
        capture_output=True,
        text=True,
    )
    assert "tournament" in done.stdout
    assert not any(name in done.stderr for name in ("numpy", "sklearn", "pandas", "rich"))


def test_repeated_names_are_matched_again_at_predict(tmp_path, monkeypatch, one_fold):
    monkeypatch.chdir(tmp_path)
    rows = [f"{n % 7},{n % 5},{n % 7 - 2 * (n % 5)}.5" for n in range(105)]
    (tmp_path / "t.csv").write_text("\n".join(["score,score,y", *rows]))
    (tmp_path / "new.csv").write_text("score,score\n6,0\n0,4\n")
    flags = ("--target", "y", "--max-trials", 1, "--cores", 1)
    cli_in_process("fit", "t.csv", *flags, "-o", "m.timebox")
    done = cli_in_process("predict", "m.timebox", "new.csv", "-o", "p.csv")
    high, low = pd.read_csv(tmp_path / "p.csv")["y"]
    assert high > 4 and low < -6 and "named 'score.1'" in done.stderr
