"""The manual's walk-throughs run as written. That of forecasts is in cli/test_forecasting.py."""

import numpy as np
import pandas as pd
import pytest
from kits import needs_bubblewrap
from walkthrough import walk

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_a_table(tmp_path):
    names, _ = walk("docs/1-table.md", tmp_path)
    assert names["y"][342:].between(names["low"], names["high"]).mean() > 0.8
    found = pd.read_csv(tmp_path / "examples/predictions.csv")
    assert found["reason_1"].str.match("contract|months|support_calls|fee").mean() > 0.9
    assert "support_calls" in (tmp_path / "examples/churn.html").read_text("utf-8")


def test_related_tables(tmp_path):
    names, _ = walk("docs/3-related-tables.md", tmp_path)
    flat = pd.read_csv(tmp_path / "examples/flat.csv")
    np.testing.assert_allclose(
        names["model"].predict_proba(flat)[:, 1], names["chances"], atol=1e-4
    )
    assert names["model"].validation_score_ > 0.7


def test_production(tmp_path):
    pytest.importorskip("onnxruntime", reason="needs onnxruntime")
    names, _ = walk("docs/4-production.md", tmp_path)
    wanted = names["model"].predict_proba(names["row"])
    np.testing.assert_allclose(names["probabilities"], wanted, atol=1e-4)
    assert (tmp_path / "examples/churn.timebox").stat().st_size <= 1_000_000


def test_competing(tmp_path):
    walk("docs/5-competing.md", tmp_path)
    scores = pd.read_json(tmp_path / "entry/results/scores.json", typ="series")
    assert scores["set1_score"] > 0.2


@needs_bubblewrap
def test_teaching(tmp_path):
    walk("docs/6-teaching.md", tmp_path)
    grades = pd.read_csv(tmp_path / "examples/tournament/leaderboard.csv")
    assert list(grades["failures"]) == [0, 0]


def test_a_line_that_is_not_printed_fails_but_another_figure_does_not(tmp_path):
    page = tmp_path / "page.md"
    blocks = "```python\nprint('Read 1,200 rows of 3.')\n```\n\n```text\n{}\n```\n"
    page.write_text(blocks.format("Read 7 rows ..."), "utf-8")
    assert walk(page, tmp_path)[1] == blocks.format("Read 1,200 rows ...")
    page.write_text(blocks.format("Wrote 7 rows ..."), "utf-8")
    with pytest.raises(AssertionError, match="does not print"):
        walk(page, tmp_path)
