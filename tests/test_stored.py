"""Files that earlier releases wrote still open. Add files for a new format; never renew these."""

import lzma
from pathlib import Path

import numpy as np
import pandas as pd
from support import cli

from timeboxml import AutoClassifier

VERSION_1 = Path(__file__).with_name("stored") / "1"


def test_a_saved_model_gives_the_predictions_that_it_gave(tmp_path):
    rows = pd.read_csv(VERSION_1 / "predicted.csv")
    saved = tmp_path / "model.timebox"
    saved.write_bytes(lzma.decompress((VERSION_1 / "model.timebox.xz").read_bytes()))
    model = AutoClassifier.load(saved)
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], rows["probability"], atol=1e-5)
    assert len(model.leaderboard_) > 0


def test_run_records_and_tournaments_still_give_reports(tmp_path):
    for folder, text in (("run", "Score against time"), ("tournament", "Mean rank")):
        cli("report", VERSION_1 / folder, "-o", tmp_path / "page.html")
        assert text in (tmp_path / "page.html").read_text()
