"""Samples settings of the leading families, and finds those that add to the pool's blend.

It takes the arguments of `replay_store`, whose store must be full, and it resumes. Each round
tries fewer settings on more tables, on their first validation folds. No test row is used. What it
prints goes into portfolios.json and the pool by hand, and `portfolio` then orders it.
"""

from __future__ import annotations

import json
import math
import time
import warnings
from functools import partial
from multiprocessing import Pool
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.arena_tables import ArenaTable
from benchmarks.replay_store import Bench, arguments, stored_tables
from timeboxml.ensemble.blending import on_simplex, without_optimism
from timeboxml.options import CHALLENGE_CORES
from timeboxml.runtime.clock import using_clock
from timeboxml.runtime.process_state import single_threaded

#: Of each round: every how-manyth table it takes, and how many settings of a family go on.
ROUNDS = ((3, 11), (1, 5))
#: So many folds are run that they score these rows, if five do.
SCORED_ROWS = 1200
#: A gain counts in full up to about this share of the loss, so that one table cannot decide.
GAIN_UNIT = 0.003
MOST_WEIGHT = 0.5
#: How many settings are drawn, and the values of each. None leaves the setting out.
SPACES: dict[str, tuple[int, dict[str, list[Any]]]] = {
    "boosting": (
        70,
        {
            "rate": [0.03, 0.05, 0.08],
            "leaves": [3, 5, 10, 24, 64, 128],
            "leaf_rows": [1, 3, 10, 30, 80],
            "columns": [0.12, 0.25, 0.5, 0.9],
            "l2": [0.01, 1, 10, 60],
            "row_share": [None, 0.8, 0.5],
            "random_splits": [None, True],
            "bins": [None, None, 15, 63],
            "node_columns": [None, None, 0.3],
            "smoothing": [None, None, 30],
            "view": ["plain", "target", "pairs"],
            "derived": [None, 18],
            "grouped": [None, None, 12],
        },
    ),
    "network": (
        56,
        {
            "units": [48, 96, 160],
            "layers": [1, 2, 3],
            "rate": [0.004, 0.01, 0.02],
            "decay": [0.03, 0.3, 1, 3],
            "dropout": [0, 0.1, 0.3],
            "epochs": [30, 60, 150],
            "frequency": [0, 0.3, 1, 3, 10],
            "waves": [4, 8, 16],
            "batch": [256, 512],
            "soap": [None, True, True],
            "view": ["quantile", "quantile", "scaled"],
            "derived": [None, None, 18],
            "grouped": [None, None, 12],
        },
    ),
    "gaussian_process": (
        14,
        {
            "steps": [150, 600, 2000],
            "batch": [50, 80, 160],
            "neighbours": [40],
            "stiffness": [3, 15, 60],
            "noise": [0.7, 1, 1.5],
            "mixes": [None, True],
            "left_out": [None, True],
            "pieces": [None, 4, 16],
            "units": [None, 48],
            "view": ["quantile", "scaled"],
            "derived": [None, None, 18],
        },
    ),
}


def sampled_entries() -> list[dict[str, Any]]:
    random, entries = np.random.default_rng(0), []
    for family, (count, space) in SPACES.items():
        for _ in range(count):
            drawn = {name: values[random.integers(len(values))] for name, values in space.items()}
            entries.append({"family": family, **{k: v for k, v in drawn.items() if v is not None}})
    return entries


def _gains(store: Path, entries: list[dict[str, Any]], table: ArenaTable) -> list[dict[str, Any]]:
    path = store / table.name / "sampled.jsonl"
    path.touch()
    runs = {run["entry"]: run for run in map(json.loads, path.read_text().splitlines())}
    with single_threaded(), using_clock(time.process_time):
        bench = Bench(table, store)
        fold_rows = len(bench.plan.splits[0].score)
        some = bench.on_folds(min(5, math.ceil(SCORED_ROWS / fold_rows)))
        truth = bench.evaluator.truth.matrix()
        errors = np.stack([one.trial.validated - truth for one in bench.records().values()], -1)
        flat = errors.reshape(-1, errors.shape[-1])
        at = bench.evaluator.rows.searchsorted(some.rows)
        left = (errors[at] @ on_simplex(flat.T @ flat)).ravel()
        for entry in entries:
            if (key := json.dumps(entry)) in runs:
                continue
            trial, gain = bench.run(bench.candidate(entry), some), 0.0
            if trial.prediction is not None:
                fair = without_optimism(trial.validated, truth[at], fold_rows)
                step = (fair - truth[at]).ravel() - left
                weight = np.clip(-(left @ step) / (step @ step), 0, MOST_WEIGHT)
                gain = 1 - float(np.square(left + weight * step).sum() / (left @ left))
            seconds = trial.result.seconds * len(bench.plan.splits) / len(some.splits)
            runs[key] = {"entry": key, "table": table.name, "gain": gain, "seconds": seconds}
            with path.open("a") as file:
                file.write(json.dumps(runs[key]) + "\n")
    return [runs[json.dumps(entry)] for entry in entries]


def main() -> None:
    given = arguments(__doc__).parse_args()
    warnings.simplefilter("ignore")
    tables = sorted(stored_tables(given), key=lambda table: -len(table.y))
    entries = sampled_entries()
    for stride, kept in ROUNDS:
        with Pool(CHALLENGE_CORES) as pool:
            job = partial(_gains, given.store, entries)
            found = pool.map(job, tables[stride // 2 :: stride], chunksize=1)
        runs = pd.DataFrame([run for part in found for run in part])
        runs["gain"] = np.arcsinh(runs["gain"] / GAIN_UNIT)
        means = runs.groupby("entry")[["gain", "seconds"]].mean().sort_values("gain")[::-1]
        best = means.groupby(lambda entry: json.loads(entry)["family"]).head(kept)
        entries = list(map(json.loads, best.index))
    for entry, (gain, seconds) in best.iterrows():
        print(f"{100 * GAIN_UNIT * gain:.2f}% for {seconds:.1f} s: {entry}")


if __name__ == "__main__":
    main()
