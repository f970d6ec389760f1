"""Files that earlier releases wrote still open. Add files for a new format; never renew these."""

import lzma
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from support import ROOT, cli, script

from timeboxml import AutoClassifier, Entry, InputError

VERSION_1 = ROOT / "tests/stored" / "1"


def test_a_saved_model_gives_the_predictions_that_it_gave(tmp_path):
    rows = pd.read_csv(VERSION_1 / "predicted.csv")
    saved = tmp_path / "model.timebox"
    saved.write_bytes(lzma.decompress((VERSION_1 / "model.timebox.xz").read_bytes()))
    model = AutoClassifier.load(saved)
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], rows["probability"], atol=1e-5)
    assert len(model.leaderboard_) > 0


def unpacked(name, folder):
    path = folder / name
    path.write_bytes(lzma.decompress((VERSION_1 / f"{name}.xz").read_bytes()))
    return path


def plain(path):
    return pickle.loads(path.read_bytes())


@pytest.mark.parametrize(
    ("file", "load", "rows"),
    [
        ("binary.timebox", AutoClassifier.load, "frame"),
        ("multiclass.pickle", plain, "X"),
        ("regression.joblib", joblib.load, "frame"),
        ("voting.pickle", plain, "X"),
        ("dsge.joblib", joblib.load, "X"),
        ("sparse_model.pickle", lambda path: Entry().load(path.with_name("sparse")), "counts"),
        ("entry.pickle", plain, "X"),
    ],
)
def test_every_way_to_store_keeps_its_predictions_also_when_stored_again(
    tmp_path, file, load, rows
):
    """Between them the files hold every family and every view that `ede3314` had."""
    expected, name = np.load(VERSION_1 / "predicted.npz"), file.split(".")[0].split("_")[0]
    X = pd.read_csv(VERSION_1 / "frame.csv") if rows == "frame" else expected[rows]
    model = load(unpacked(file, tmp_path))
    model.save(tmp_path / "again")
    for opened in (
        model,
        pickle.loads(pickle.dumps(model)),
        (Entry() if isinstance(model, Entry) else type(model)).load(tmp_path / "again"),
    ):
        np.testing.assert_allclose(
            getattr(opened, "predict_proba", opened.predict)(X), expected[name], atol=1e-6
        )
        if f"{name}_labels" in expected:
            np.testing.assert_array_equal(opened.predict(X), expected[f"{name}_labels"])
            assert opened.get_params()["checkpoint"] is None


def test_a_plain_pickle_opens_without_importing_timeboxml_first(tmp_path):
    unpacked("voting.pickle", tmp_path)
    text = "import pickle\nprint(pickle.load(open('voting.pickle', 'rb')).n_features_in_)"
    assert script(tmp_path, text, cwd=tmp_path).stdout == "4\n"


def test_it_is_refused_without_pickles_and_says_why_it_cannot_be_loaded(tmp_path):
    path = unpacked("binary.timebox", tmp_path)
    done = cli("predict", path, VERSION_1 / "frame.csv", "--no-pickle", cwd=tmp_path, code=1)
    assert "format 1, which is a pickle" in done.stderr and done.stderr.count("\n") == 1
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"saved with: timeboxml 0\.1\.0"):
        AutoClassifier.load(path)


def test_run_records_and_tournaments_still_give_reports(tmp_path):
    for folder, text in (("run", "Score against time"), ("tournament", "Mean rank")):
        cli("report", VERSION_1 / folder, "-o", tmp_path / "page.html")
        assert text in (tmp_path / "page.html").read_text("utf-8")
