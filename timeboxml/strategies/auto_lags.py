"""How strategy `auto` blends a forecaster's trials: those with lags apart from the others."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from timeboxml.arrays import Array
from timeboxml.engine.ensembler import Member, ending_seconds
from timeboxml.engine.evaluator import Evaluator
from timeboxml.engine.forecasting import lag_share
from timeboxml.engine.origins import Origins
from timeboxml.engine.session import Session
from timeboxml.engine.trials import Trial
from timeboxml.ensemble.blending import equal_weights, fitted_weights
from timeboxml.preprocessing.lags import lags_of
from timeboxml.preprocessing.panel import Panel, panel_of
from timeboxml.runtime.clock import Stopwatch
from timeboxml.search.proposer import Candidate
from timeboxml.search.rules import Plan
from timeboxml.strategies.auto_blend import AutoBlend
from timeboxml.validation.problem import Problem

#: The share of the time for the trials with lags: if a horizon is given, and otherwise.
LAGS_TIME_SHARES = {True: 0.8, False: 0.35}
#: The rows of one origin share their luck, so this share of the weight is spread evenly over the
#: best few trials. Their loss may be above the least by this share.
EVEN_WEIGHT_SHARE, EVEN_WEIGHT_TRIALS, EVEN_WEIGHT_MARGIN = 0.4, 5, 0.1
#: The recent values, and the lags of one row, may take this share of a limit on size or on time.
PAST_LIMIT_SHARE = 0.5


def planned_panel(problem: Problem, session: Session) -> Panel | None:
    """Return the rows as series if members may have lags, and share the limits between the blends.

    The problem must not be coded yet.
    """
    settings = session.settings
    # A refit trains only the earlier members, on validation rows like theirs.
    if settings.members and not any(one.target_form.lags for one in settings.members):
        return None
    if not (panel := panel_of(problem)) or not settings.limits_blend:
        return panel
    size, timings = panel.past.recent().observations.nbytes, []
    for _ in range(3):
        watch, row = Stopwatch(), panel.past.queries(problem.features[-1:])
        lags_of(panel.past, row, np.fmin(panel.past.ahead(row), 1))
        timings.append(watch.seconds)
    if (
        max(size / settings.blend_bytes, min(timings) / settings.blend_row_seconds)
        > PAST_LIMIT_SHARE
    ):
        session.warn(
            "the limit on size or speed leaves no room for past values, so none are used; raise it"
        )
        return None
    session.settings = replace(
        settings,
        blend_bytes=(settings.blend_bytes - size) / 2,
        blend_row_seconds=(settings.blend_row_seconds - min(timings)) / 2,
    )
    return panel


class LagBlend(AutoBlend):
    """The blend of the trials with lags. Its weights suit the errors in each series' scale."""

    def __init__(self, origins: Origins, plan: Plan) -> None:
        # Lags follow a drift by themselves.
        super().__init__(origins.evaluator, replace(plan, drifts=False))
        self._origins = origins

    def contenders(self) -> Iterable[Trial]:
        return [trial for trial in self._stored() if trial.candidate.target_form.lags]

    def _fitted_weights(
        self, evaluator: Evaluator, trials: list[Trial], losses: list[float]
    ) -> Array:
        predictions, loss = [self._fair(evaluator, trial) for trial in trials], self._origins.loss
        errors, weights = self._origins.errors(evaluator.rows, predictions)
        if not len(errors[0]):
            return np.full(len(trials), 1 / len(trials))
        exact = np.zeros_like(errors[0])
        scores = [-loss.mean(exact, own, weights) for own in errors]
        each, margin = list(map(str, range(len(trials)))), -EVEN_WEIGHT_MARGIN * max(scores)
        even = equal_weights(scores, each, EVEN_WEIGHT_TRIALS, margin)
        fitted = fitted_weights(errors, exact, weights, loss) if max(scores) < 0 else even
        return np.asarray(EVEN_WEIGHT_SHARE * even + (1 - EVEN_WEIGHT_SHARE) * fitted)


class ForecasterBlends:
    """One ensembler of both blends, which share the time for refitting and predicting."""

    def __init__(self, far: AutoBlend, origins: Origins) -> None:
        self.far, self.near = far, LagBlend(origins, far.plan)
        self.origins, self.plan = origins, far.plan
        self.near_importance = LAGS_TIME_SHARES[origins.panel.has_horizon]
        self._importances = {self.far: 1 - self.near_importance, self.near: self.near_importance}

    @property
    def kept(self) -> list[Trial]:
        return [*self.near.kept, *self.far.kept]

    def add(self, trial: Trial) -> None:
        self._blend_of(trial.candidate).add(trial)

    def rival(self, candidate: Candidate) -> Trial | None:
        return self._blend_of(candidate).rival(candidate)

    def weights(self) -> dict[Candidate, float]:
        return {
            candidate: importance * weight
            for blend, importance in self._importances.items()
            for candidate, weight in blend.weights().items()
        }

    def choose(self, seconds: float) -> list[Member]:
        """Return members of both blends. The one that is slower for its importance is cut first."""
        chosen = {blend: blend.choose(seconds) for blend in self._importances}
        cores = self.origins.evaluator.session.cores

        def burden(blend: AutoBlend) -> float:
            return ending_seconds(chosen[blend], 1) / self._importances[blend]

        while ending_seconds(members := [*chosen[self.far], *chosen[self.near]], cores) > seconds:
            for blend in sorted(chosen, key=burden, reverse=True):
                if cut := blend.after_one_cut(chosen[blend]):
                    chosen[blend] = cut
                    break
            else:
                break
        return members

    def contenders(self) -> Iterable[Trial]:
        return [*self.far.contenders(), *self.near.contenders()]

    def replay(self, evaluator: Evaluator, trials: Sequence[Trial]) -> Mapping[Candidate, float]:
        predictions = {trial.candidate: trial.validated for trial in trials}
        near, far = (
            blend.replay(evaluator, own) if own else {}
            for blend in (self.near, self.far)
            for own in [[trial for trial in trials if self._blend_of(trial.candidate) is blend]]
        )
        if not near or not far:
            return near or far
        blended = (sum(w * predictions[one] for one, w in own.items()) for own in (near, far))
        share = lag_share(self.origins, evaluator.rows, *map(np.asarray, blended))
        return {
            candidate: part * weight
            for part, weights in ((share, near), (1 - share, far))
            for candidate, weight in weights.items()
        }

    def _blend_of(self, candidate: Candidate) -> AutoBlend:
        return self.near if candidate.target_form.lags else self.far
