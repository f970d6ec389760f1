"""Runs every model of a pool once on each table, and keeps what a search would have seen.

`benchmarks.portfolio` then replays searches from that store. It resumes, and a model that is added
to the pool costs only its own trials.
"""

from __future__ import annotations

import argparse
import json
import math
import pickle
import time
import warnings
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import numpy as np

from benchmarks.arena_tables import ArenaTable, read_tables, suite_tables
from benchmarks.text_tables import listed_tables, split_table
from timeboxml.api.inputs import checked_table, encode_rows
from timeboxml.arrays import Array
from timeboxml.engine.evaluator import Evaluator, FoldLimits
from timeboxml.engine.session import Session
from timeboxml.engine.settings import Settings
from timeboxml.engine.stacking import Stacking
from timeboxml.engine.trials import MemoryStore, Trial
from timeboxml.models.allowance import Allowance
from timeboxml.models.registry import FAMILIES
from timeboxml.options import CHALLENGE_CORES, CHALLENGE_MEMORY_GB
from timeboxml.persistence.checkpoint import DiskStore
from timeboxml.preparation.prepare import prepare
from timeboxml.preparation.request import CLASSIFICATION, Request
from timeboxml.runtime.clock import Deadline, using_clock
from timeboxml.runtime.inline import InlineExecutor
from timeboxml.runtime.journal import Journal
from timeboxml.runtime.limits import granted_limits
from timeboxml.runtime.process_state import single_threaded
from timeboxml.search.portfolio import PORTFOLIOS, WITHOUT_LIGHTGBM, candidates_of
from timeboxml.search.proposer import Candidate
from timeboxml.search.rules import Shape, plan_for, rules_for
from timeboxml.strategies.auto import encoded
from timeboxml.strategies.auto_blend import AutoBlend
from timeboxml.strategies.auto_pacing import CANDIDATE_SHARE
from timeboxml.validation.traits import Traits

POOL = (
    *("quick forest", "extra trees", "extra trees on 8 columns", "extra trees on pairs"),
    *("small boosting", "boosting on arithmetic", "slow small boosting", "large boosting"),
    *("boosting on pairs", "boosting on group statistics", "large boosting on group statistics"),
    *("boosting on subsets", "linear", "linear on one-hot pairs", "linear on ranks"),
    *("process on arithmetic", "deep process", "piecewise-linear process", "sharp network"),
    *("network with SOAP", "smooth network with SOAP", "small network"),
    *("network on group statistics", "network on arithmetic"),
)
#: The first pays for the scores of the strings, which the later ones then share.
TEXT_POOL = (
    *("boosting on string scores", "linear on n-grams", "linear on words", "naive Bayes on words"),
    *("linear on string scores", "small boosting", "extra trees on string scores"),
    *("sharp network on string scores", "network on string scores", "kernel on string scores"),
    *("process on string scores", "piecewise-linear process on string scores"),
    *("random boosting on string scores", "slow boosting on string scores"),
    *("boosting on string scores and pairs", "light linear on n-grams", "stiff linear on n-grams"),
    *("linear on n-grams and one-hot pairs", "boosting on target means"),
)
#: Two thirds of a training part are fitted here, so they get as much of its 30 s.
TEXT_SECONDS = 20.0
#: A larger table gets the list for long ones, whose gain lies in refinements that no store has.
MOST_ROWS = 60_000


class TextTable(ArenaTable):
    """It gets the pool for text."""


def text_tables(folder: Path) -> list[ArenaTable]:
    """Only their training parts, so that the benchmark's test rows choose nothing."""
    tables: list[ArenaTable] = []
    for name, task in listed_tables(folder):
        X, _, y, _ = split_table(folder, name)
        values = y.to_numpy(float) if task == "regression" else np.unique(y, return_inverse=True)[1]
        tables.append(TextTable(name, task, X, values, TEXT_SECONDS))
    return tables


def stored_tables(folder: Path, text: bool) -> list[ArenaTable]:
    tables = text_tables(folder) if text else read_tables(folder)
    return [table for table in tables if len(table.y) <= MOST_ROWS]


@dataclass(frozen=True)
class Record:
    """Of one model on one table. Its test prediction is the mean of its fold models'."""

    trial: Trial
    test: Array


class Bench:
    """A table's first fold, as `auto` would see it at the table's budget."""

    def __init__(self, table: ArenaTable, store: Path, has_lightgbm: bool = True) -> None:
        self.table, self._folder = table, store / table.name
        fit, self.test_rows = table.folds()[0]
        task = "regression" if table.task == "regression" else CLASSIFICATION
        request = Request(task, positive_last=True, time_order=False)
        prepared = prepare(checked_table(table.X.iloc[fit]), table.y[fit], request)
        encoder, problem = encoded(prepared.problem, True)
        test = encode_rows(prepared.inputs, table.X.iloc[self.test_rows], "")
        self.test_features = encoder.transform(test)
        traits = Traits.of(problem)
        plan = plan_for(
            problem, *rules_for(Shape.of(problem, traits, CHALLENGE_CORES * table.budget))
        )
        self.plan = plan
        settings = Settings(granted_limits(1, CHALLENGE_MEMORY_GB))
        self._session = Session(
            settings, InlineExecutor(), MemoryStore(), Journal(), Deadline(math.inf)
        )
        self._session.start(problem)
        self.evaluator = Evaluator(problem, self._session, FAMILIES, plan.splits, calibrates=True)
        self.blend = partial(AutoBlend, self.evaluator, plan)
        booster = FAMILIES["lightgbm" if has_lightgbm else "hist_boosting"]
        self.stacking = Stacking.planned(self.evaluator, booster)
        models = json.loads(PORTFOLIOS.read_text(encoding="utf-8"))["models"]
        self.pool = TEXT_POOL if isinstance(table, TextTable) else POOL
        self.candidates = {
            name: candidate
            for name in self.pool
            for candidate in candidates_of([models[name]], traits, has_lightgbm)
        }
        self._store = DiskStore(self._folder)

    def records(self) -> dict[str, Record]:
        trials = {trial.candidate: trial for trial in self._store.trials()}
        return {
            name: Record(trials[candidate], np.load(self._test_file(name)))
            for name, candidate in self.candidates.items()
            if candidate in trials and (self._test_file(name)).exists()
        }

    def fill(self) -> None:
        done = self.records()
        for name, candidate in self.candidates.items():
            if name not in done and (trial := self._run(candidate)).prediction is not None:
                folds = [pickle.loads(model).predict(self.test_features) for model in trial.models]
                linked = [trial.link.transform(fold) if trial.link else fold for fold in folds]
                np.save(self._test_file(name), np.mean(linked, axis=0))
                self._store.add(replace(trial, models=()))

    def _test_file(self, name: str) -> Path:
        stands_in = self.candidates[name].family == "hist_boosting"
        return self._folder / f"{name}{WITHOUT_LIGHTGBM * stands_in}.npy"

    def _run(self, candidate: Candidate) -> Trial:
        fits = len(self.evaluator.splits) + 1
        allowance = Allowance(CANDIDATE_SHARE * self.table.budget * CHALLENGE_CORES / fits)
        limits = FoldLimits(allowance, send_bytes=math.inf)
        evaluation = self.evaluator.evaluate(candidate, lambda split: limits)
        try:
            jobs = next(evaluation)
            while True:
                jobs = evaluation.send(self._session.executor.run(jobs, Deadline(math.inf)))
        except StopIteration as end:
            trial: Trial = end.value
            return trial


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("arena", type=Path)
    parser.add_argument("--text", action="store_true", help="the folder is that of text_tables")
    parser.add_argument("store", type=Path, help="a folder outside the repository")
    parser.add_argument(
        "--set",
        type=Path,
        action="append",
        default=[],
        help="also this folder in the AutoML format",
    )
    return parser


def _fill(store: Path, table: ArenaTable) -> str:
    # By the processor's time, so that other work on the machine changes no cost.
    with single_threaded(), using_clock(time.process_time):
        for has_lightgbm in (True,) if isinstance(table, TextTable) else (True, False):
            Bench(table, store, has_lightgbm).fill()
    return table.name


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--cores", type=int, default=CHALLENGE_CORES)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = [*stored_tables(given.arena, given.text), *suite_tables(given.set)]
    with Pool(given.cores) as pool:
        largest_first = sorted(tables, key=lambda table: -len(table.y))
        for name in pool.imap_unordered(partial(_fill, given.store), largest_first):
            print(name, flush=True)


if __name__ == "__main__":
    main()
