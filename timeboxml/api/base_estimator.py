"""What the classifier and the regressor share: their parameters, fitting and saving."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if

from timeboxml.api.prediction import FittedEstimator
from timeboxml.api.warm_start import forget_trials, trials_folder
from timeboxml.arrays import Array
from timeboxml.data.atomic import write_bytes
from timeboxml.errors import CheckpointMismatch, InputError, warn_caller
from timeboxml.fitting.deployment import DeploymentLimits
from timeboxml.fitting.exporting import exported
from timeboxml.fitting.frames import (
    check_aligned,
    checked_table,
    schema_of,
    with_index,
)
from timeboxml.fitting.memory_source import MemorySource, target_names
from timeboxml.fitting.result import FitResult
from timeboxml.fitting.spec import PARAMETERS, FitSpec
from timeboxml.fitting.stored_options import (
    LeftOut,
    SavedEstimator,
    require_whole,
    storable,
)
from timeboxml.persistence.format1.files import upgraded_attributes
from timeboxml.persistence.models import as_bytes, from_bytes, save_model
from timeboxml.runtime.clock import now

#: A pickle holds the result as an archive under this key, and so names no private class.
_ARCHIVE = "_archive"
#: And its paths as text under this one, since a pickled path loads on one kind of system only.
_PATHS = "_paths"

Self = TypeVar("Self", bound="AutoEstimator")


def _signature() -> inspect.Signature:
    """Return the constructor's signature, from which scikit-learn reads the parameters."""
    positional, named = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    options = (
        inspect.Parameter(name, named if at else positional, default=getattr(FitSpec, name))
        for at, name in enumerate(PARAMETERS)
    )
    return inspect.Signature([inspect.Parameter("self", positional), *options])


class AutoEstimator(FittedEstimator, BaseEstimator):
    """An estimator whose parameters are those that `FitSpec` declares."""

    _task: ClassVar[str]
    cv: Any
    executor: Any

    def __init__(self, *budget: Any, **options: Any) -> None:
        given = inspect.signature(AutoEstimator.__init__).bind(self, *budget, **options)
        given.apply_defaults()
        for name in PARAMETERS:
            setattr(self, name, given.arguments[name])

    __init__.__signature__ = _signature()  # type: ignore[attr-defined]

    def fit(
        self: Self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        tables: Any = None,
    ) -> Self:
        """Search and fit within the budget. Ctrl-C keeps the best model so far.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (n_rows, n_columns)
            The training rows.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The target, or several. A row that has none is left out, with a warning.
        sample_weight : array-like of shape (n_rows,), optional
            Weights from 0 up, for the fits and for the validation score.
        groups : array-like of shape (n_rows,), optional
            Rows that share a value are never on both sides of a validation split. Nor are
            duplicate rows, with or without it.
        tables : mapping of frames, optional
            Related tables by name, as frames or files, or else a folder of files. The model learns
            from their rows before each row's `time_order`.

        Returns
        -------
        self
        """
        return self._fit(
            spec_of(self, threshold=self.threshold), None, X, y, sample_weight, groups, tables
        )

    def refit(
        self: Self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        cv: Any = None,
        *,
        force: bool = False,
        repeatable: bool = False,
        tables: Any = None,
    ) -> Self:
        """Train the chosen members on these rows within the budget, with no search.

        The calibration, the validation score and the intervals are renewed. The earlier rows are
        forgotten, so give them too if they still count. If it fails, the model stays as it was.
        It aims at a quarter of `time_budget`, and leaves out light members that would take longer.

        Parameters
        ----------
        X : frame, array or sparse matrix
            Rows with the columns of `fit`.
        y, sample_weight, groups : array-like
            As for `fit`.
        cv : int, splitter or list of index pairs, optional
            For these rows, instead of the model's own.
        force : bool, default=False
            Refit even on less than a third of the rows that the model learned from.
        repeatable : bool, default=False
            Ignore `time_budget`, so that the same search and the same rows always give the same
            model, whichever refits came between.
        tables : mapping of frames, optional
            The related tables of `fit`, with their rows up to these cut-offs.

        Returns
        -------
        self
        """
        self._check_fitted()
        if cv is None and isinstance(self.cv, (Iterable, LeftOut)):
            cause = "the model's cv was made for its earlier rows, or was not saved"
            raise InputError(f"{cause}; give refit a cv for these rows, such as cv=5")
        spec = spec_of(self, cv=self.cv if cv is None else cv, force=force, repeatable=repeatable)
        self._fit(spec, self.result_, X, y, sample_weight, groups, tables)
        # An assigned `threshold_` replaces the parameter, and a change of classes clears it.
        if self.threshold is not None:
            self.threshold = self.result_.spec.threshold
        return self

    def _fit(
        self: Self,
        spec: FitSpec,
        earlier: FitResult | None,
        X: Any,
        y: Any,
        weights: Any,
        groups: Any,
        tables: Any,
    ) -> Self:
        started = now()
        # Late, since predicting does not need it.
        from timeboxml.fitting.fit import Caller, fit, with_tables

        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        check_aligned(X, y=y, sample_weight=weights, groups=groups)

        def announce(prepared: Any, resolved: FitSpec) -> None:
            if (related := prepared.inputs.related) and not related.schema.is_as_given(
                spec.relations, spec.table_times
            ):
                remedy = "Give relations and table_times to confirm or change that"
                warn_caller(
                    ["\n  ".join(["the tables are read as", *related.schema.lines(), remedy])]
                )
            if not earlier and spec.time_order is None and resolved.time_order:
                found = f"the rows are in time order by {prepared.time_label}"
                if resolved.series:
                    found += f", with a series for each {' and '.join(map(repr, resolved.series))}"
                remedy = "give time_order to confirm it, or time_order=False for random folds"
                warn_caller([f"{found}, so the latest ones are used for validation; {remedy}"])

        is_warm = spec.warm_start and not earlier
        warm_from = getattr(self, "result_", None) if is_warm else None
        caller = Caller(started, on_prepared=announce, warm_from=warm_from)

        def fitted(checkpoint: Any) -> FitResult:
            source = MemorySource(X, self._checked_target(y), weights, groups)
            own = replace(spec, target=target_names(y), checkpoint=checkpoint)
            return fit(with_tables(source, tables, own, earlier), own, earlier, caller)

        if not is_warm or spec.checkpoint:
            forget_trials(self)
            return self._adopt(fitted(spec.checkpoint))
        with suppress(CheckpointMismatch):
            return self._adopt(fitted(trials_folder(self)))
        forget_trials(self)
        return self._adopt(fitted(trials_folder(self)))

    def _adopt(self: Self, result: FitResult) -> Self:
        """Take the result, and set the fitted attributes that scikit-learn expects."""
        self.result_ = result
        self.n_features_in_ = result.inputs.columns - len(result.inputs.index_levels)
        self.__dict__.pop("feature_names_in_", None)
        if result.inputs.names is not None:
            self.feature_names_in_: Array = result.inputs.names[: self.n_features_in_]
        if classes := result.classes:
            self.classes_, self.pos_label_ = classes.labels, classes.pos_label
            self._show_thresholds()
        return self

    @property
    def schema_(self) -> pd.DataFrame:
        """What each column was taken for, with its decimal mark, unit, date order and levels."""
        self._check_fitted()
        return schema_of(self.result_.inputs).describe()

    def save(self, path: str | Path) -> None:
        """Write the fitted model to one file.

        It is plain data, unless the model holds one of your own or a pipeline of "dsge".

        Parameters
        ----------
        path : str or Path
            The file, which is replaced only once the new one is complete.
        """
        self._check_fitted()
        limits = DeploymentLimits.of(self.result_.spec)
        room = limits.out_of_fold_bytes(lambda: len(as_bytes(self._saved(0))))
        save_model(self._saved(room), Path(path))

    def to_onnx(self, path: str | Path | None = None, *, levels_from: Any = None) -> Any:
        """Convert the whole model to ONNX, with an input for each column.

        It needs the extra `onnx`. A warning names what is left out, and what that costs. The
        graph's doc strings say what each input takes.

        Parameters
        ----------
        path : str or Path, optional
            A file to write it to.
        levels_from : frame, optional
            Rows whose spellings and rare levels the graph shall know too. It then shows them.

        Returns
        -------
        onnx.ModelProto
            With the outputs `label` and `probabilities`, or `prediction`.
        """
        self._check_fitted()
        tables = [] if levels_from is None else [pd.DataFrame(checked_table(levels_from))]
        tables = [with_index(self.result_.inputs, table) for table in tables]
        done = exported(self.result_, getattr(self, "threshold_", None), tables)
        if path is not None:
            write_bytes(Path(path), done.model.SerializeToString())
        warn_caller(done.losses)
        return done.model

    def _saved(self, out_of_fold_bytes: float) -> SavedEstimator:
        parameters = self.get_params(deep=False)
        attributes = {name: value for name, value in vars(self).items() if name not in parameters}
        attributes["result_"] = self.result_.for_file(out_of_fold_bytes)
        return SavedEstimator(self._role, storable(parameters), attributes)

    def __sklearn_clone__(self: Self) -> Self:
        """Return an unfitted copy. A connection to a cluster cannot be copied, so it is shared."""
        executor, self.executor = self.executor, None
        try:
            clone: Self = super().__sklearn_clone__()
        finally:
            self.executor = executor
        clone.executor = executor
        return clone

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = {**vars(self), "executor": None}  # A connection cannot be stored.
        result = state.pop("result_", None)
        paths = {name: state.pop(name) for name in PARAMETERS if isinstance(state.get(name), Path)}
        state[_PATHS] = {name: path.as_posix() for name, path in paths.items()}
        return {**state, _ARCHIVE: result and as_bytes({"result_": result.for_file(math.inf)})}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if _ARCHIVE not in state:
            state = upgraded_attributes(state)
        archive = state.pop(_ARCHIVE, None)
        state.update({name: Path(text) for name, text in state.pop(_PATHS, {}).items()})
        self._restore({**state, **(from_bytes(archive) if archive else {})})

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _more_tags(self) -> dict[str, Any]:
        return {"allow_nan": True, "X_types": ["2darray", "sparse", "string"]}

    def _checked_target(self, y: Any) -> Any:
        raise NotImplementedError

    @available_if(lambda self: self.result_.inputs.related)  # type: ignore[untyped-decorator]
    def transform(self, X: Any, *, tables: Any = None) -> pd.DataFrame:
        """Return the flat table: the columns of X, followed by the features of related tables.

        Only a model that was fitted with `tables` has this method. Its other methods and its ONNX
        graph take the flat table in place of X and `tables`.

        Parameters
        ----------
        X : frame
            Rows with the columns of `fit`.
        tables : mapping of frames, optional
            The related tables of `fit`, with their rows up to these cut-offs.

        Returns
        -------
        DataFrame
        """
        return pd.DataFrame(checked_table(self._flat(X, tables)))


def spec_of(model: AutoEstimator, **changes: Any) -> FitSpec:
    """Return the specification for fitting the model again, with any threshold assigned to it."""
    options = {
        **{name: getattr(model, name) for name in PARAMETERS},
        "task": model._task,
        **changes,
    }
    require_whole(options)
    result = getattr(model, "result_", None)
    if result and result.classes and "threshold" not in changes:
        assigned = np.broadcast_to(
            result.classes.checked_thresholds(model.threshold_), result.thresholds.shape
        )
        if (assigned != result.thresholds).any():
            options["threshold"] = tuple(assigned.tolist())
    return FitSpec(**options)
