"""What a fitted estimator can tell about itself."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from timeboxml.api.summary import summary_html
from timeboxml.arrays import Array, Matrix
from timeboxml.data.tables.names import listed
from timeboxml.errors import InputError, warn_caller
from timeboxml.fitting.frames import future_frame, string_columns
from timeboxml.fitting.result import FitResult
from timeboxml.inspection.columns import Layout
from timeboxml.inspection.explanations import Explainer
from timeboxml.inspection.findings import Findings
from timeboxml.inspection.reference import in_the_horizon
from timeboxml.inspection.words import word_effects
from timeboxml.models.names import model_name
from timeboxml.runtime.process_state import kept_warning_filters

if TYPE_CHECKING:
    from timeboxml.api.evaluation import EvaluationResult
    from timeboxml.report.page import Page

Part = TypeVar("Part")
_TRIAL_COLUMNS = ["at", "family", "settings", "status", "score", "seconds", "detail"]


class Unavailable(InputError, AttributeError):
    """Something that this fit lacks. `hasattr` then answers False, and a command prints a line."""


class Inspection:
    """The attributes and methods that show a fitted estimator's result."""

    result_: FitResult

    @property
    def validation_score_(self) -> float:
        """The score to expect on new rows. Higher is better; NaN if nothing was validated."""
        score = self._found("a validation score").score
        return score.value if score else math.nan

    @property
    def validation_interval_(self) -> tuple[float, float]:
        """Nine times in ten, the score on as many new rows as validated lies in this range."""
        score = self._found("a validation score").score
        return score.interval() if score else (math.nan, math.nan)

    @property
    def time_advice_(self) -> str:
        """A sentence that says whether a longer search would probably help, and why."""
        return self.result_.time_advice

    @property
    def oof_predictions_(self) -> Array:
        """For each row of `fit`, what the blend predicted without it; NaN if it never validated."""
        findings = self._found("out-of-fold predictions")
        if findings.score and not findings.out_of_fold:
            raise Unavailable(
                "a saved model has out-of-fold predictions only with keep_rows, and if they fit; "
                "take them from the fitted model before saving it"
            )
        return self._as_given(needed(findings.out_of_fold, "out-of-fold predictions").spread())

    @property
    def ensemble_(self) -> pd.DataFrame:
        """The blend's members and their weights, the heaviest first."""
        self._check_fitted()
        members = [
            [model_name(m.name, m.settings), m.weight, m.score, m.name, m.settings]
            for m in self.result_.record.blend
        ]
        unblended = "constant guess" if self.result_.record.answer == "prior" else "small forest"
        table = pd.DataFrame(
            members or [[unblended, 1.0, None, None, {}]],
            columns=["model", "weight", "score", "family", "settings"],
        ).astype({"score": float})
        return table.sort_values("weight", ascending=False, kind="stable").reset_index(drop=True)

    @property
    def history_(self) -> pd.DataFrame:
        """Every trial in order, with its time, its score and the best score so far."""
        self._check_fitted()
        rows = [vars(trial) for trial in self.result_.record.trials]
        trials = pd.DataFrame(rows, columns=_TRIAL_COLUMNS).astype({"score": float})
        return trials.assign(
            best_score=trials["score"].cummax().ffill(),
            model=list(map(model_name, trials["family"], trials["settings"])),
        )

    @property
    def leaderboard_(self) -> pd.DataFrame:
        """The trials that have a validation score, the best first."""
        shown = ["model", "score", "seconds", "family", "settings"]
        scored = self.history_.dropna(subset=["score"])[shown]
        return scored.sort_values("score", ascending=False, kind="stable").reset_index(drop=True)

    @property
    def feature_importances_(self) -> Array:
        """The loss of score on held-out rows when a column is shuffled, for each column of X.

        If some columns were not measured, this warns and returns a masked array. Unlike NaN, a
        mask lets scikit-learn's selectors work, which then rank those columns with the useless.
        """
        drops, every = self._importances(), np.zeros(self._layout.count)
        every[list(drops)] = list(drops.values())
        unmeasured = self._layout.widths > 0
        unmeasured[list(drops)] = False
        if not unmeasured.any():
            return every
        count = f"{unmeasured.sum():,} of {len(every):,} columns"
        cause = "a fit measures the most promising columns first, and only while it has time"
        warn_caller([f"the importance of {count} is missing (masked), since {cause}"])
        return np.ma.masked_array(every, unmeasured, fill_value=np.nan)

    def _importances(self) -> dict[int, float]:
        """Return the measured importances by the columns' positions, or say why there are none."""
        drops, record = self._found("importances").measured_importances, self.result_.record
        costly = {trial.family for trial in record.trials if trial.detail.startswith("costly")}
        members = [member for member in record.blend if member.name in costly]
        if not drops and (weight := sum(member.weight for member in members)) > 0.5:
            cause = f"{listed(member.name for member in members)}, with {weight:.0%} of the weight"
            raise Unavailable(
                f"there are no importances, since {cause}, is too slow to shuffle columns for; "
                "use explain, or sklearn.inspection.permutation_importance on new rows"
            )
        return needed(drops or None, "importances")

    @property
    def table_importances_(self) -> pd.Series:
        """For each table, the loss of score when all its features are shuffled together."""
        drops = self._found("importances").table_importances
        if not self.result_.inputs.related:
            raise Unavailable("the model was fitted without tables; use feature_importances_")
        self._importances()  # If there are none, this raises with the reason.
        return pd.Series(needed(drops, "importances")).sort_values(ascending=False, kind="stable")

    @property
    def partial_dependence_(self) -> dict[Any, pd.DataFrame]:
        """For each leading column, the mean prediction at several of its values."""
        profiles, names = self._found("partial dependence").profiles, self._layout.names
        return {
            names[at]: pd.DataFrame(means, pd.Index(values, name=names[at]), self._outputs())
            for at, values, means in self._explainer().curves(profiles)
        }

    def evaluate(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        against: Any = None,
        tables: Any = None,
    ) -> EvaluationResult:
        """Score the model on new rows and check them for drift, as `timeboxml evaluate` does.

        Without labels it reports the drift, and the scores that a classifier's probabilities imply.

        Parameters
        ----------
        X : frame, array or sparse matrix
            Rows with the columns of `fit`, which the model has not seen.
        y : array-like, optional
            The true labels; by default the target's column, if X has it. Some may be missing.
        sample_weight : array-like of shape (n_rows,), optional
            Weights from 0 up. A row without a label needs none.
        against : estimator, optional
            A second fitted model of the same target. A paired test on this model's metric then
            says whether either is better.
        tables : mapping of frames, optional
            The related tables of `fit`, with their rows up to these cut-offs.

        Returns
        -------
        EvaluationResult
            It prints as text and displays as a page in a notebook. `scores`, `implied_scores` and
            `drift` are frames, `drifted` says whether columns or predictions have drifted, and
            `better` is "this model", "the other model" or None. `to_dict()` has everything, and
            `save(path)` writes a .html or .json file.
        """
        from timeboxml.api.evaluation_rows import evaluated  # Late, as predicting does not need it.

        self._check_fitted()
        if against is not None:
            if not isinstance(against, Inspection):
                remedy = "give a fitted AutoClassifier or AutoRegressor"
                raise InputError(f"against is a {type(against).__name__}; {remedy}")
            against._check_fitted()
        return evaluated(self, X, y, sample_weight, against, tables)

    def explain(self, X: Any, *, tables: Any = None) -> pd.DataFrame:
        """Tell how far each column moves each row's prediction from that of a typical row.

        A row's values add up to the whole difference. For a classifier they are about the
        probability of the positive class, or among more classes that of the predicted one.
        Of several targets each has its own columns: `model.explain(X)["heating"]`.

        Parameters
        ----------
        X : frame, array or sparse matrix
            Rows with the columns of `fit`.
        tables : mapping of frames, optional
            The related tables of `fit`, with their rows up to these cut-offs.

        Returns
        -------
        DataFrame
            A row for each of X, and a column for each that the model uses.
        """
        explainer, features = self._explainer(), self._features(self._flat(X, tables))
        table = explainer.contributions(features, self._outputs_by_target(features))
        if targets := self.result_.record.targets:
            names = table.columns[: table.shape[1] // len(targets)]
            table.columns = pd.MultiIndex.from_arrays(
                [pd.Index(targets).repeat(len(names)), np.tile(names, len(targets))],
                names=["target", None],
            )
        return table.set_axis(X.index) if isinstance(X, pd.DataFrame) else table

    def explain_words(self, X: Any, *, tables: Any = None) -> pd.DataFrame:
        """Tell how far each word of a text, or field of a code, moves each row's prediction.

        A word's effect is the prediction less the prediction without it, about the same output as
        in `explain`. The words are those of X: the model holds no list of them.

        Parameters
        ----------
        X : frame or array
            Rows with the columns of `fit`.
        tables : mapping of frames, optional
            The related tables of `fit`, with their rows up to these cut-offs.

        Returns
        -------
        DataFrame
            With `column`, `word` and `effect`, indexed by the row of X, the largest effects first.
        """
        self._check_fitted()
        if not self._layout.strings:
            raise Unavailable("the model reads no column by its words; use explain instead")
        X = self._flat(X, tables)
        features, frame = self._features(X), string_columns(self.result_.inputs, X)
        frame = frame.set_axis(X.index if isinstance(X, pd.DataFrame) else range(len(frame)))
        outputs, targets = self._outputs_by_target(features), self.result_.record.targets
        found = word_effects(self._predicted, self._layout, frame, features, outputs)
        return pd.concat(found, keys=targets, names=["target"]) if targets else found[0]

    def report(self, X: Any = None) -> Page:
        """Describe the model for a reader who did not fit it, as `timeboxml report` does.

        The page says what is predicted and how well, and then shows the fit's warnings, the data,
        the errors, the segments on which the model is worst, and the columns that matter.

        Parameters
        ----------
        X : frame, optional
            As for `forecast`: the future values that a forecaster needs for the plotted forecast.

        Returns
        -------
        Page
            A notebook displays it, `print` gives its verdict, and `save(path)` writes its `html`.
        """
        # Late, since they import the plotting.
        from timeboxml.fitting.future_rows import Asker
        from timeboxml.report.model_report import model_report

        self._check_fitted()
        if X is not None and not self.result_.inputs.series:
            cause = "the report needs no rows, except a forecaster's future values"
            raise InputError(f"{cause}; call report(), or evaluate(X, y) for new rows")
        future = None if X is None else future_frame(self.result_.inputs, X)
        with kept_warning_filters:
            return model_report(self, future, Asker())

    def _outputs_by_target(self, features: Matrix) -> Array:
        """Return the model's output to explain, with a row for each row and a column per target."""
        if targets := self.result_.record.targets:
            return np.tile(np.arange(len(targets)), (features.shape[0], 1))
        return self._explained_outputs(features)[:, None]

    @property
    def _repr_html_(self) -> Any:
        if not hasattr(self, "result_"):
            return super()._repr_html_  # type: ignore[misc]
        title = type(self).__name__
        return lambda: summary_html(title, self.result_.record, self.ensemble_, self.time_advice_)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        html = getattr(self, "_repr_html_", None)
        return {"text/plain": repr(self), **({"text/html": html()} if html else {})}

    @property
    def _layout(self) -> Layout:
        return Layout(self.result_.inputs.columns, self.result_.inputs.schema)

    def _check_fitted(self) -> None:
        """Raise scikit-learn's `NotFittedError` if there is no result yet."""
        if not hasattr(self, "result_"):
            from sklearn.utils.validation import check_is_fitted

            check_is_fitted(self)

    def _found(self, wanted: str) -> Findings:
        self._check_fitted()
        if self.result_.findings is None:
            raise Unavailable(f"an earlier release saved this model; for {wanted}, fit it again")
        return self.result_.findings

    def _explainer(self) -> Explainer:
        findings = self._found("explanations")
        reference = in_the_horizon(findings.reference, self.result_.model, self._layout)
        return Explainer(self._predicted, self._layout, reference, findings.leading)

    def _flat(self, X: Any, tables: Any) -> Any:
        raise NotImplementedError

    def _features(self, X: Any) -> Matrix:
        raise NotImplementedError

    def _predicted(self, features: Matrix) -> Array:
        raise NotImplementedError

    def _as_given(self, prediction: Array) -> Array:
        """Return it in the shape that `predict_proba`, or a regressor's `predict`, gives."""
        return prediction if self.result_.record.targets else prediction[:, 0]

    def _outputs(self) -> list[Any]:
        """Return the name of each column of the model's own output."""
        return list(self.result_.record.targets) or ["prediction"]

    def _explained_outputs(self, features: Matrix) -> Array:
        return np.zeros(features.shape[0], dtype=int)


def needed(part: Part | None, wanted: str) -> Part:
    if part is None:
        raise Unavailable(
            f"the fit had too little time or too few rows for {wanted}; fit again with more"
        )
    return part
