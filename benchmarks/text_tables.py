"""Our error on tables with text, against the best peer, and on many long texts. It resumes."""

from __future__ import annotations

import argparse
import json
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from timeboxml import AutoClassifier, AutoRegressor
from timeboxml.arrays import Array
from timeboxml.preparation.prepare import prepare
from timeboxml.preparation.request import Request
from timeboxml.runtime.clock import Stopwatch
from timeboxml.runtime.memory import MemoryGauge, descendants

PEERS = ["autogluon", "expert", "skrub"]
VOCABULARY, TEXT_WORDS, TEST_TEXTS = 50_000, 100, 20_000
Run = dict[str, Any]


def split_table(folder: Path, name: str) -> list[Any]:
    frame = pd.read_csv(folder / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1]
    return list(train_test_split(X, y, test_size=1 / 3, random_state=0))


def run_table(folder: Path, name: str, task: str, budget: float, seed: int) -> Run:
    X, new, y, truth = split_table(folder, name)
    kind = AutoRegressor if task == "regression" else AutoClassifier
    model: Any = kind(budget, random_state=seed)
    watch = Stopwatch()
    model.fit(X, y)
    seconds = watch.seconds
    if task == "regression":
        error = float(np.sqrt(np.mean((model.predict(new) - truth) ** 2)))
    else:
        error = log_loss(truth, model.predict_proba(new), labels=model.classes_)
    blend = json.loads(json.dumps(model.ensemble_.round(2).to_dict("records"), default=str))
    return {"error": error, "seconds": seconds, "trials": len(model.history_), "blend": blend}


def made_texts(count: int, seed: int) -> tuple[pd.DataFrame, Array]:
    """Words follow Zipf's law, and a fifth of them each move the label's log-odds a little."""
    random = np.random.default_rng(seed)
    letters = random.choice(list("abcdefghiklmnoprstu"), (VOCABULARY, 6))
    words = np.array(list(map("".join, letters)), dtype=object)
    shares = 1 / (10 + np.arange(VOCABULARY))
    effects = random.normal(0, 0.5, VOCABULARY) * (random.random(VOCABULARY) < 0.2)
    drawn = random.choice(VOCABULARY, (count, TEXT_WORDS), p=shares / shares.sum())
    odds = effects[drawn].sum(axis=1)
    texts = pd.DataFrame({"text": [" ".join(words[row]) for row in drawn]})
    return texts, odds - np.median(odds) + random.logistic(size=count) > 0


@contextmanager
def peak_memory() -> Iterator[list[int]]:
    """The resident bytes of this process and its children, sampled five times a second."""
    samples, done, gauge = [0], threading.Event(), MemoryGauge()

    def watch() -> None:
        while not done.wait(0.2):
            samples.append(gauge.measure([os.getpid(), *descendants(os.getpid())]))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield samples
    finally:
        done.set()


def run_texts(count: int, budget: float, seed: int) -> Run:
    texts, y = made_texts(count + TEST_TEXTS, seed)
    X, new, y, truth = texts[:count], texts[count:], y[:count], y[count:]
    with peak_memory() as samples:
        watch = Stopwatch()
        model = AutoClassifier(budget, random_state=seed).fit(X, y)
        run: Run = {"seconds": watch.seconds, "peak_gb": max(samples) / 1e9}
    run["auc"] = roc_auc_score(truth, model.predict_proba(new)[:, 1])
    run["rows_fitted"] = model.result_.record.rows_fitted
    for name, rows in (("read_tenth_seconds", count // 10), ("read_seconds", count)):
        watch = Stopwatch()
        prepare(X[:rows], y[:rows], Request())
        run[name] = watch.seconds
    plain = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(X["text"], y)
    return {**run, "tf_idf_auc": roc_auc_score(truth, plain.predict_proba(new["text"])[:, 1])}


def resumed(results: Path, key: Run, make: Callable[[], Run]) -> Run:
    results.touch()
    for run in map(json.loads, results.read_text().splitlines()):
        if key.items() <= run.items():
            return dict(run)
    run = {**key, **make()}
    with results.open("a") as file:
        file.write(json.dumps(run) + "\n")
    return run


def compare_tables(given: argparse.Namespace) -> None:
    listed = pd.read_csv(given.folder / "tables.tsv", sep="\t").query("kind == 'text'")
    runs = [
        resumed(
            given.results,
            {"table": name, "budget": given.budget, "seed": given.seed},
            partial(run_table, given.folder, name, task, given.budget, given.seed),
        )
        for name, task in zip(listed["name"], listed["task"])
        if name.startswith(tuple(given.only or [""]))
    ]
    table = pd.DataFrame(runs).set_index("table")[["seconds", "trials", "error"]]
    peers = pd.read_csv(given.folder / "errors.csv").query("system in @PEERS")
    table["best peer"] = peers.groupby("set")["error"].min()
    table["percent"] = (100 * (table["error"] / table["best peer"] - 1)).round(1)
    print(table.to_string())
    print(f"median {table['percent'].median():+.1f}%, worst {table['percent'].max():+.1f}%")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a file of JSON lines")
    parser.add_argument("--seed", type=int, default=0)
    commands = parser.add_subparsers(dest="command", required=True)
    tables = commands.add_parser("tables")
    tables.add_argument("folder", type=Path, help="with tables.tsv, errors.csv and the tables")
    tables.add_argument("--only", action="append", help="the beginning of a table's name")
    tables.add_argument("--budget", type=float, default=30)
    texts = commands.add_parser("texts")
    texts.add_argument("--count", type=int, default=200_000)
    texts.add_argument("--budget", type=float, default=60)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    if given.command == "tables":
        compare_tables(given)
    else:
        key = {"texts": given.count, "budget": given.budget, "seed": given.seed}
        print(resumed(given.results, key, partial(run_texts, *key.values())))


if __name__ == "__main__":
    main()
