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
from benchmarks.large_tables import BUDGETS, read_table
from benchmarks.pools import LONG_POOL, POOL, TEXT_POOL, WIDE_POOL
from benchmarks.text_tables import listed_tables, split_table
from timeboxml.arrays import Array
from timeboxml.engine.evaluator import Evaluator, FoldLimits
from timeboxml.engine.recorder import Recorder
from timeboxml.engine.session import Session
from timeboxml.engine.settings import Settings
from timeboxml.engine.stacking import Stacking
from timeboxml.engine.trials import MemoryStore, Trial
from timeboxml.fitting.frames import checked_table, encode_rows
from timeboxml.models.allowance import Allowance
from timeboxml.models.registry import FAMILIES
from timeboxml.options import CHALLENGE_CORES, CHALLENGE_MEMORY_GB
from timeboxml.persistence.checkpoint import DiskStore
from timeboxml.preparation.prepare import prepare
from timeboxml.preparation.request import CLASSIFICATION, Request
from timeboxml.privacy import FEWEST_SHARING
from timeboxml.runtime.clock import Deadline, using_clock
from timeboxml.runtime.inline import InlineExecutor
from timeboxml.runtime.journal import Journal
from timeboxml.runtime.limits import granted_limits
from timeboxml.runtime.process_state import single_threaded
from timeboxml.search.portfolio import LONG_LIST, PORTFOLIOS, WITHOUT_LIGHTGBM, candidates_of
from timeboxml.search.proposer import Candidate
from timeboxml.search.rules import Shape, plan_for, rules_for
from timeboxml.strategies.auto import encoded
from timeboxml.strategies.auto_blend import AutoBlend
from timeboxml.strategies.auto_pacing import CANDIDATE_SHARE
from timeboxml.validation.traits import Traits

#: Two thirds of a training part are fitted here, so they get as much of its 30 s.
TEXT_SECONDS = 20.0
LONG_SECONDS = 40.0
#: Few tables are wide, so those of this many columns help to learn that list.
WIDE_COLUMNS = 60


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


def long_tables(folder: Path) -> list[ArenaTable]:
    """Likewise only their training parts."""
    tables: list[ArenaTable] = []
    for whole in (read_table(folder, name) for name in BUDGETS):
        fit = whole.folds()[0][0]
        tables.append(replace(whole, X=whole.X.iloc[fit], y=whole.y[fit], budget=LONG_SECONDS))
    return tables


def stored_tables(given: argparse.Namespace) -> list[ArenaTable]:
    if given.text:
        return text_tables(given.arena)
    long = long_tables(given.wild) if given.wild else []
    tables = [*read_tables(given.arena, given.only), *suite_tables(given.set), *long]
    return [replace(table, budget=given.budget or table.budget) for table in tables]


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
        encoder, problem = encoded(prepared.problem, FEWEST_SHARING)
        test = encode_rows(prepared.inputs, table.X.iloc[self.test_rows], "")
        self.test_features = encoder.transform(test)
        traits = Traits.of(problem)
        plan = plan_for(
            problem, *rules_for(Shape.of(problem, traits, CHALLENGE_CORES * table.budget))
        )
        self.plan = plan
        settings = Settings(granted_limits(1, CHALLENGE_MEMORY_GB))
        never = Deadline(math.inf)
        self._session = Session(
            settings, InlineExecutor(), MemoryStore(), Recorder(Journal()), never, never
        )
        self._session.start(problem, plan.splits)
        self.evaluator = Evaluator(problem, self._session, FAMILIES, plan.splits, calibrates=True)
        self.blend = partial(AutoBlend, self.evaluator, plan)
        booster = FAMILIES["lightgbm" if has_lightgbm else "hist_boosting"]
        self.stacking = Stacking.planned(self.evaluator, booster)
        models = json.loads(PORTFOLIOS.read_text(encoding="utf-8"))["models"]
        self.pool: tuple[str, ...] = WIDE_POOL if traits.columns >= WIDE_COLUMNS else POOL
        if isinstance(table, TextTable):
            self.pool = TEXT_POOL
        elif plan.portfolio == LONG_LIST:
            self.pool = LONG_POOL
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
            if name in done:
                continue
            if (trial := self._run(candidate)).prediction is not None:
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
    parser.add_argument("--only", action="append", help="the beginning of a table's name")
    parser.add_argument("--wild", type=Path, help="also the tables of large_tables, from here")
    parser.add_argument("--budget", type=float, help="the seconds of every table, for a new store")
    parser.add_argument("--without-lightgbm", action="store_true")
    parser.add_argument(
        "--set",
        type=Path,
        action="append",
        default=[],
        help="also this folder in the AutoML format",
    )
    return parser


def _fill(store: Path, has_lightgbm: bool, table: ArenaTable) -> str:
    # By the processor's time, so that other work on the machine changes no cost.
    with single_threaded(), using_clock(time.process_time):
        Bench(table, store, has_lightgbm).fill()
    return table.name


def main() -> None:
    given = arguments(__doc__).parse_args()
    warnings.simplefilter("ignore")
    largest_first = sorted(stored_tables(given), key=lambda table: -len(table.y))
    fill = partial(_fill, given.store, not given.without_lightgbm)
    with Pool(CHALLENGE_CORES) as pool:
        for name in pool.imap_unordered(fill, largest_first):
            print(name, flush=True)


if __name__ == "__main__":
    main()
