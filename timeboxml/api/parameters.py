"""The estimators' parameters, checked and put as the preparation and the engine take them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from datetime import timedelta
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from timeboxml.api.components import import_components, own_estimators
from timeboxml.api.deployment import DeploymentLimits
from timeboxml.api.inputs import (
    checked_table,
)
from timeboxml.engine.settings import Settings
from timeboxml.errors import InputError
from timeboxml.metrics.scorers import scorer_pos_label
from timeboxml.options import CHALLENGE_CORES, DEFAULT_FIT_BUDGET, DEFAULT_STRATEGY
from timeboxml.preparation.request import Request
from timeboxml.preprocessing.schema.frames import as_frame, plain_name
from timeboxml.runtime.limits import Limits, granted_limits, usable_cpus

SEEDS = 2**31
#: Encoding may take this share of the budget, or however short that is, this many seconds.
ENCODING_SHARE, LEAST_ENCODING_SECONDS = 0.35, 1.0

Self = TypeVar("Self", bound="Parameters")


class Parameters(BaseEstimator):
    _role: ClassVar[str] = ""
    _task: ClassVar[str]

    def __init__(
        self,
        time_budget: float | None = None,
        *,
        strategy: str = DEFAULT_STRATEGY,
        metric: Any = None,
        time_order: bool | str | None = None,
        series: Any = None,
        horizon: float | timedelta | None = None,
        cv: Any = None,
        monotone: Mapping[Any, int] | None = None,
        max_trials: int | None = None,
        n_jobs: int = CHALLENGE_CORES,
        memory_gb: float | None = None,
        grammar: str | Path | None = None,
        components: Mapping[str, type | str] | None = None,
        random_state: Any = 0,
        pos_label: Any = None,
        extra_models: Mapping[str, Any] | None = None,
        checkpoint: str | Path | None = None,
        executor: Any = None,
        column_types: Mapping[Any, str] | None = None,
        max_model_mb: float | None = None,
        max_predict_ms: float | None = None,
        keep_rows: bool = False,
        text_model: str | Path | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.time_budget = time_budget
        self.strategy = strategy
        self.metric = metric
        self.time_order = time_order
        self.series = series
        self.horizon = horizon
        self.cv = cv
        self.monotone = monotone
        self.max_trials = max_trials
        self.n_jobs = n_jobs
        self.memory_gb = memory_gb
        self.grammar = grammar
        self.components = components
        self.random_state = random_state
        self.pos_label = pos_label
        self.extra_models = extra_models
        self.checkpoint = checkpoint
        self.executor = executor
        self.column_types = column_types
        self.max_model_mb = max_model_mb
        self.max_predict_ms = max_predict_ms
        self.keep_rows = keep_rows
        self.text_model = text_model
        self.verbose = verbose

    def __sklearn_clone__(self: Self) -> Self:
        """A connection cannot be copied either, so clones share it."""
        executor, self.executor = self.executor, None
        try:
            clone: Self = super().__sklearn_clone__()
        finally:
            self.executor = executor
        clone.executor = executor
        return clone

    def _request(self, start: float) -> Request:
        """What the parameters say about a table, for a fit that began at `start`."""
        if self.text_model and self.strategy != "auto":
            raise InputError("only the strategy auto uses a text encoder; leave out text_model")
        seconds = max(self._budget() * ENCODING_SHARE, LEAST_ENCODING_SECONDS)
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(SEEDS)
        return Request(
            self._task,
            metric=self.metric,
            pos_label=scorer_pos_label(self.metric) if self.pos_label is None else self.pos_label,
            time_order=self.time_order,
            series=self.series,
            horizon=self.horizon,
            text_model=str(self.text_model) if self.text_model else None,
            cores=self._limits().cores,
            monotone=self.monotone,
            seed=int(seed) % SEEDS,
            deadline=start + seconds,
        )

    def _typed_table(self, X: Any) -> tuple[Any, dict[Any, str]]:
        table, types = checked_table(X), self.column_types
        if types is not None and not isinstance(types, Mapping):
            raise InputError(f"column_types is {types!r}; give a dictionary of names and types")
        if not types:
            return table, {}
        if sparse.issparse(table):
            raise InputError("a sparse matrix holds only numbers; leave out column_types")
        return as_frame(pd.DataFrame(table)), {plain_name(name): types[name] for name in types}

    def _deployment_limits(self) -> DeploymentLimits:
        limits = {"max_model_mb": self.max_model_mb, "max_predict_ms": self.max_predict_ms}
        checked = (math.inf if v is None else _positive(n, v) for n, v in limits.items())
        return DeploymentLimits(*checked)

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
        return granted_limits(
            int(cores), None if self.memory_gb is None else _positive("memory_gb", self.memory_gb)
        )

    def _settings(self) -> Settings:
        return Settings(
            self._limits(),
            self.strategy,
            max_trials=self.max_trials,
            keep_on_interrupt=True,
            weighs_speed=True,
            wants_fold_models=True,
            grammar=str(self.grammar) if self.grammar else None,
            components=import_components(self.components or {}),
            extra_models=own_estimators(self.extra_models, self._role == "regressor"),
            cluster=self.executor,
            keep_rows=bool(self.keep_rows),
        )


def _positive(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} is {value!r}; give a positive number")
    return float(value)
