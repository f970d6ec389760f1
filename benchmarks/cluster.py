"""A fit on a Dask cluster that loses a worker, beside a local one; and what more workers give.

The projection is a queue: the measured trials in turn, each after the client's measured work for
it. It supposes that there is always a candidate to try, so it is an upper bound.
"""

from __future__ import annotations

import argparse
import heapq
import os
import signal
import threading
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd
from distributed import Client, LocalCluster
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from timeboxml import AutoClassifier
from timeboxml.runtime.clock import Stopwatch

FOLDS = 5


def projected_trials(
    costs: list[float], parent_seconds: float, workers: int, seconds: float
) -> tuple[int, float]:
    """Trials done, and the workers' busy share. A trial's folds run side by side."""
    free, parent, done, busy = [0.0] * workers, 0.0, 0, 0.0
    while parent < seconds:
        fold = costs[done % len(costs)] / FOLDS
        parent = max(parent + parent_seconds, free[0])
        for _ in range(FOLDS):
            heapq.heapreplace(free, max(parent, free[0]) + fold)
        if max(free) > seconds:
            break
        done, busy = done + 1, busy + FOLDS * fold
    return done, busy / (workers * seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", type=Path, help="a CSV with a binary target last")
    parser.add_argument("--budget", type=float, default=30)
    given = parser.parse_args()
    frame = pd.read_csv(given.table)
    X, X_test, y, y_test = train_test_split(
        frame.iloc[:, :-1], frame.iloc[:, -1], test_size=1 / 3, random_state=0
    )

    def fit(name: str, **options: Any) -> tuple[list[float], float]:
        watch, cpu = Stopwatch(), time.process_time()
        model = AutoClassifier(given.budget, **options).fit(X, y)
        seconds, cpu, costs = (
            watch.seconds,
            time.process_time() - cpu,
            model.history_["seconds"].tolist(),
        )
        auc = roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])
        print(f"{name}: AUC {auc:.4f} in {seconds:.1f} s, {len(costs)} trials", flush=True)
        return costs, cpu / len(costs)

    costs = fit("local")[0]
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        victim = next(iter(client.run(os.getpid).values()))
        threading.Timer(given.budget / 2, os.kill, (victim, signal.SIGKILL)).start()
        parent_seconds = fit("two workers, one killed half-way", executor=client)[1]
    print(
        f"A trial: {fmean(costs):.2f} s on workers, {parent_seconds:.3f} s on client and scheduler"
    )
    for workers in (2, 16, 64):
        trials, share = projected_trials(costs, parent_seconds, workers, given.budget)
        print(f"{workers} workers: {trials} trials, busy {share:.0%}")


if __name__ == "__main__":
    main()
