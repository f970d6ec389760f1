"""What the classifier and the regressor share: their options, and the way to the engine."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from timeboxml.api.components import import_components
from timeboxml.api.inputs import Inputs, row_order, sample_weights
from timeboxml.arrays import Array, Matrix
from timeboxml.data.task import Task
from timeboxml.engine.fit import fit, warn_of_prior
from timeboxml.engine.settings import Settings
from timeboxml.engine.storage import load_model, save_model
from timeboxml.errors import InputError
from timeboxml.learn.problem import ChallengeObjective, Objective, Problem
from timeboxml.learn.scorers import ScorerObjective
from timeboxml.learn.target import Target
from timeboxml.metrics.scores import task_metric
from timeboxml.options import (
    CHALLENGE_CORES,
    CHALLENGE_MEMORY_GB,
    DEFAULT_FIT_BUDGET,
    DEFAULT_STRATEGY,
)
from timeboxml.runtime.clock import Deadline, now
from timeboxml.runtime.journal import Account, Journal
from timeboxml.runtime.limits import Limits, granted_limits, usable_cpus

_DEFAULT_METRICS = {
    Task.BINARY: "roc_auc",
    Task.MULTICLASS: "neg_log_loss",
    Task.MULTILABEL: "auc_metric",
    Task.REGRESSION: "r2",
}
SEEDS = 2**31
_TRIAL_COLUMNS = ["at", "family", "settings", "status", "score", "seconds", "detail"]

Self = TypeVar("Self", bound="AutoEstimator")


class AutoEstimator(BaseEstimator):
    def __init__(
        self,
        time_budget: float | None = None,
        *,
        strategy: str = DEFAULT_STRATEGY,
        metric: str | None = None,
        time_order: bool | str = False,
        max_trials: int | None = None,
        n_jobs: int = CHALLENGE_CORES,
        memory_gb: float = CHALLENGE_MEMORY_GB,
        grammar: str | Path | None = None,
        components: Mapping[str, type | str] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.time_budget = time_budget
        self.strategy = strategy
        self.metric = metric
        self.time_order = time_order
        self.max_trials = max_trials
        self.n_jobs = n_jobs
        self.memory_gb = memory_gb
        self.grammar = grammar
        self.components = components
        self.random_state = random_state

    def fit(self: Self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search and fit within the budget. Ctrl-C keeps the best model so far.

        Rows that share a value in `groups` are never on both sides of a validation split.
        """
        start, journal = now(), Journal()
        budget, settings = self._budget(), self._settings()
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        with journal.phase("encode"):
            inputs, features, origins = Inputs.fit(X)
            target = self._target(y)
            problem = self._problem(
                X, features, inputs.categorical(origins), target, sample_weight, groups
            )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self._model = fit(problem, settings, Deadline(start + budget), journal)
        self._inputs, self.n_features_in_ = inputs, inputs.columns
        if hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if inputs.names is not None:
            self.feature_names_in_: Array = inputs.names
        self._record = _record(Account(start, journal.events), now() - start, budget, origins)
        warn_of_prior(journal)
        return self

    @property
    def history_(self) -> pd.DataFrame:
        """Every trial in order, with its time, its score and the best score so far."""
        check_is_fitted(self)
        trials = pd.DataFrame(self._record["trials"], columns=_TRIAL_COLUMNS).astype(
            {"score": float}
        )
        return trials.assign(best_score=trials["score"].cummax().ffill())

    @property
    def leaderboard_(self) -> pd.DataFrame:
        """The trials that have a validation score, the best first."""
        scored = self.history_.dropna(subset=["score"])[["family", "score", "seconds", "settings"]]
        return scored.sort_values("score", ascending=False, kind="stable").reset_index(drop=True)

    def save(self, path: str | Path) -> None:
        """Write the fitted model to one file."""
        check_is_fitted(self)
        save_model(self, Path(path))

    @classmethod
    def load(cls: type[Self], path: str | Path) -> Self:
        """Read a saved model. Loading runs code, so load only files that you trust."""
        return load_model(Path(path), cls)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_record")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _more_tags(self) -> dict[str, Any]:
        return {"allow_nan": True, "X_types": ["2darray", "sparse", "string"]}

    def _target(self, y: Any) -> Target:
        raise NotImplementedError

    def _answer(self, X: Any) -> Array:
        check_is_fitted(self)
        features = self._inputs.transform(X, type(self).__name__)
        return self._model.predict(features, self._limits().cores)

    def _budget(self) -> float:
        if self.max_trials is not None and not (
            isinstance(self.max_trials, Integral) and self.max_trials > 0
        ):
            raise InputError(f"max_trials is {self.max_trials!r}; give a positive whole number")
        if self.time_budget is None:
            return math.inf if self.max_trials else DEFAULT_FIT_BUDGET
        return _positive("time_budget", self.time_budget)

    def _limits(self) -> Limits:
        if not isinstance(self.n_jobs, Integral) or self.n_jobs == 0:
            raise InputError(f"n_jobs is {self.n_jobs!r}; give a number of cores, or -1 for all")
        cores = self.n_jobs if self.n_jobs > 0 else max(1, len(usable_cpus()) + 1 + self.n_jobs)
        return granted_limits(int(cores), _positive("memory_gb", self.memory_gb))

    def _settings(self) -> Settings:
        return Settings(
            self._limits(),
            self.strategy,
            max_trials=self.max_trials,
            keep_on_interrupt=True,
            grammar=str(self.grammar) if self.grammar else None,
            components=import_components(self.components or {}),
        )

    def _objective(self, task: Task, weighted: bool) -> Objective:
        name = self.metric or _DEFAULT_METRICS[task]
        if not isinstance(name, str):
            raise InputError(f"metric is {name!r}; give the name of a metric")
        if weighted and self.metric is None and task is Task.MULTILABEL:
            name = "roc_auc"
        challenge = name.endswith("_metric")
        if challenge and weighted:
            raise InputError(f"{name} takes no sample weights; choose a scikit-learn scorer")
        if challenge:
            return ChallengeObjective(task_metric(name, task is Task.REGRESSION))
        return ScorerObjective.named(name, task)

    def _problem(
        self,
        X: Any,
        features: Matrix,
        categorical: tuple[int, ...],
        target: Target,
        weight: Any,
        groups: Any,
    ) -> Problem:
        rows = features.shape[0]
        for name, given in (("y", target), ("groups", groups)):
            if given is not None and len(given) != rows:
                cause = f"inconsistent numbers of samples: X has {rows} and {name} has {len(given)}"
                raise InputError(f"{cause}; give one per row")
        weights = sample_weights(weight, rows)
        order = row_order(X, self.time_order, weights, rows)
        group_numbers = (
            None if groups is None else pd.factorize(np.asarray(groups).ravel())[0][order]
        )
        if group_numbers is not None and len(np.unique(group_numbers)) < 2:
            raise InputError("all rows are in one group, so none can validate; give two or more")
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(SEEDS)
        return Problem(
            features if np.array_equal(order, np.arange(rows)) else features[order],
            target.take(order),
            categorical,
            self._objective(target.task, weights is not None),
            chronological=self.time_order is not False,
            weights=None if weights is None else weights[order] / weights[order].mean(),
            groups=group_numbers,
            seed=int(seed) % SEEDS,
        )


def _positive(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} is {value!r}; give a positive number")
    return float(value)


def _record(
    account: Account, seconds: float, budget: float, origins: list[Any] | None
) -> dict[str, Any]:
    facts = dict(account.facts)
    shares: Counter[Any] = Counter()
    for column, share in facts.pop("importance", ()):
        shares[column if origins is None else str(origins[column])] += share
    facts.pop("script", None)  # It takes encoded columns, not the caller's.
    return {
        "name": "fit",
        "status": "ok",
        "detail": "",
        "answer": facts.pop("answer"),
        "condition": facts.pop("condition", None),
        "budget": budget if math.isfinite(budget) else None,
        "seconds": round(seconds, 3),
        "phases": account.close(seconds),
        "search": {**facts, "importance": shares.most_common()},
        "trials": account.trials,
    }
