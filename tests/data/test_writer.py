"""A converted table's hidden labels stay hidden."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from timeboxml.cli.main import main
from timeboxml.data import writer
from timeboxml.data.task import Task
from timeboxml.data.writer import Labelled, split_rows, write_dataset


@pytest.fixture
def convert(tmp_path, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.chdir(tmp_path)

    def run(frame, *words):
        frame.to_csv("t.csv", index=False)
        assert main(["convert", "t.csv", "--target", "y", *words]) == 0
        names = ("input/t/t_train.data", "input/t/t_test.data", "reference/t_test.solution")
        return [np.loadtxt(f"data/{name}") for name in names]

    return run


def table(rows, seed=0):
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 2)), columns=["a", "b"])
    return frame.assign(y=(frame["a"] > 0).astype(int))


def test_a_sorted_table_is_shuffled_and_its_duplicates_stay_on_one_side(convert):
    train, test, hidden = convert(pd.concat([table(600), table(600)[:300]]).sort_values("y"))
    assert abs(roc_auc_score(hidden, np.arange(len(hidden))) - 0.5) < 0.12
    assert not set(train[:, 0]) & set(test[:, 0]) and abs(len(test) - 300) <= 2
    assert ((test[:, 0] > 0) == hidden).all()


def test_rows_of_one_day_are_shuffled_and_not_cut_apart(convert):
    frame = table(1000).assign(day=np.repeat([f"2024-01-0{d}" for d in range(1, 5)], 250))
    _, test, hidden = convert(frame.sort_values(["day", "y"]), "--time-order", "day")
    assert sorted(test[:, 0]) == pytest.approx(sorted(frame["a"][750:]))
    assert abs(roc_auc_score(hidden, np.arange(len(hidden))) - 0.5) < 0.12


def labelled(seed):
    return Labelled("t", table(90, seed).to_numpy(), np.arange(90) // 45, Task.BINARY)


def test_the_order_repeats_but_does_not_follow_from_the_seed_and_the_labels():
    first, again, other = (split_rows(labelled(seed), 1 / 3, 0)[1] for seed in (0, 0, 1))
    assert list(first) == list(again) != list(other)


def test_an_interrupted_conversion_can_be_run_again(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(writer, "_write_rows", interrupt)
        write_dataset(labelled(0), tmp_path, 1 / 3, 0)
    assert write_dataset(labelled(0), tmp_path, 1 / 3, 0).file("test.data").exists()


def test_the_destination_is_checked_before_the_table_and_not_made(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    (tmp_path / "file").touch()
    for name, message in (("file", "cannot be written"), ("new/data", "no such file")):
        assert main(["convert", "absent.csv", "--target", "y", "-o", str(tmp_path / name)]) == 1
        assert message in capsys.readouterr().err
    assert not (tmp_path / "new").exists()
