"""Strategy `auto`: a portfolio on shared folds, then tuning, then a blend."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from timeboxml.arrays import Matrix, Transform
from timeboxml.compat import lightgbm
from timeboxml.engine.answer import Answer
from timeboxml.engine.evaluator import Evaluator
from timeboxml.engine.finalizer import finalize
from timeboxml.engine.loop import Search
from timeboxml.engine.session import Session
from timeboxml.engine.settings import Settings
from timeboxml.engine.stacking import Stacking
from timeboxml.ensemble.blending import evidence
from timeboxml.errors import InputError
from timeboxml.models.estimators import describe, own_family
from timeboxml.models.family import ModelFamily
from timeboxml.models.registry import FAMILIES
from timeboxml.options import CHALLENGE_CORES, DEFAULT_FIT_BUDGET
from timeboxml.preprocessing.codes import Codes
from timeboxml.preprocessing.view_fitting import VIEW_STEPS
from timeboxml.preprocessing.views import Chain, Columns
from timeboxml.search.ladder import Ladder
from timeboxml.search.portfolio import Portfolio, portfolio_candidates
from timeboxml.search.proposer import Candidate, Proposer
from timeboxml.search.refinement import Refinement
from timeboxml.search.rules import Plan, Shape, plan_for, rules_for
from timeboxml.search.target_forms import FormFinder, target_forms
from timeboxml.search.tuning import Tuning
from timeboxml.strategies.auto_blend import AutoBlend
from timeboxml.strategies.auto_pacing import Pacing
from timeboxml.validation.problem import Problem
from timeboxml.validation.traits import Traits

# The fork server imports this module, so every worker then has LightGBM from its start.
_HAS_LIGHTGBM = lightgbm() is not None


def run(problem: Problem, session: Session) -> Answer | None:
    extra_models = session.settings.extra_models
    families = _families(extra_models)
    encoder, problem = encoded(problem, drop_rare=not extra_models)
    traits = Traits.of(problem)
    core_seconds = session.cores * session.deadline.remaining
    shape = Shape.of(
        problem,
        traits,
        core_seconds if session.timed else CHALLENGE_CORES * DEFAULT_FIT_BUDGET,
        session.timed,
    )
    plan = plan_for(problem, *session.store.settled("rules", rules_for(shape)))
    session.journal.note(
        condition=f"{plan.portfolio}; {plan.validation}", validation=plan.validation
    )
    problem = replace(problem, ladder=plan.ladder)
    own = _own_candidates(extra_models)
    session.start(problem)
    evaluator = Evaluator(problem, session, families, plan.splits, calibrates=True)
    blend = AutoBlend(evaluator, session, plan)
    stacking = stacking_for(session, evaluator, plan)
    pacing = Pacing(evaluator, session, blend)
    # On a ladder more time buys more rows instead.
    refinement = (
        Refinement(families, blend.weights, pacing.can_double)
        if plan.ladder is None
        else Portfolio(())
    )
    proposer = _proposer(problem, session, traits, plan, own, refinement)
    if plan.ladder is not None:
        rows = plan.sample_rows, max(plan.sample_rows, min(len(plan.ladder), pacing.rows_in_memory))
        proposer = Ladder(
            proposer, families, rows, session.cores, session.executor.most_threads, pacing.outlook
        )
    known = {candidate.values["estimator"] for candidate in own} | {None}
    earlier = [
        t for t in evaluator.earlier_trials() if t.candidate.values.get("estimator") in known
    ]
    Search(session, proposer, pacing.evaluate, blend).run(pacing.plan.stop, earlier)
    for name in extra_models:
        if name not in blend.heard_of:
            cause = pacing.failures.get(name, "the search ended first")
            session.warn(f"your model {name!r} was left out ({cause}); mend it, or allow more time")
    return finalize(session, evaluator, blend, encoder, stacking=stacking)


def _has_lightgbm(settings: Settings) -> bool:
    return _HAS_LIGHTGBM and "lightgbm" not in settings.without


def stacking_for(session: Session, evaluator: Evaluator, plan: Plan) -> Stacking | None:
    settings = session.settings
    if (
        not plan.covers_all_rows
        or settings.limits_blend
        or {"blend", "stacking"} & settings.without
    ):
        return None
    booster = FAMILIES["lightgbm" if _has_lightgbm(settings) else "hist_boosting"]
    return Stacking.planned(session, evaluator, booster)


def _families(extra_models: Mapping[str, Any]) -> dict[str, ModelFamily]:
    if taken := sorted(FAMILIES.keys() & extra_models.keys()):
        raise InputError(f"{taken[0]!r} names one of timeboxml's models; give yours another name")
    return {**FAMILIES, **{name: own_family(name, model) for name, model in extra_models.items()}}


def encoded(problem: Problem, drop_rare: bool) -> tuple[Transform, Problem]:
    """Code the columns. Of sparse ones, perhaps drop those that at most one row has."""
    steps: list[Transform] = []
    features: Matrix = problem.features
    if problem.is_sparse and drop_rare:
        columns, counts = np.unique(features.indices, return_counts=True)
        if (counts > 1).any():
            steps.append(Columns(columns[counts > 1]))
            features = steps[0].transform(features)
    steps.append(Codes.fit(features, problem.categorical))
    return Chain(tuple(steps)), replace(problem, features=steps[-1].transform(features))


def _own_candidates(extra_models: Mapping[str, Any]) -> list[Candidate]:
    """Each on the columns as they are, and then each on scaled ones."""
    views: list[dict[str, str]] = [{}, {"view": "scaled"}]
    return [
        Candidate.of(name, {"estimator": describe(model), **view})
        for view in views
        for name, model in extra_models.items()
    ]


def _proposer(
    problem: Problem,
    session: Session,
    traits: Traits,
    plan: Plan,
    own: list[Candidate],
    refinement: Proposer,
) -> Proposer:
    without = session.settings.without
    listed = portfolio_candidates(plan.portfolio, traits, _has_lightgbm(session.settings))
    if "views" in without:
        listed = [_without_views(candidate) for candidate in listed]
    plain, scaled = own[: len(own) // 2], own[len(own) // 2 :]
    listed = list(dict.fromkeys([*plain, *listed[:2], *scaled, *listed[2:]]))
    portfolio: Proposer = Portfolio(listed)
    if problem.target.is_regression:
        forms = target_forms(problem.target.values, problem.metric.training_loss)
        built_in = [at for at, one in enumerate(listed) if one not in own]
        at = next((at for at in built_in if FAMILIES[listed[at].family].losses), built_in[0])
        if len(forms) > 1:
            portfolio = FormFinder(listed[:at], listed[at], listed[at + 1 :], forms)
    if "tuning" in without:
        return portfolio
    spaces = {name: family.space for name, family in FAMILIES.items()}
    return Tuning(
        portfolio,
        spaces,
        refinement,
        columns=problem.columns,
        evidence=evidence(problem.target),
        seed=problem.seed,
        by_seconds=session.timed,
    )


def _without_views(candidate: Candidate) -> Candidate:
    values = {k: v for k, v in candidate.values.items() if k not in VIEW_STEPS}
    if "view" in values:
        values["view"] = "plain" if values["view"] in ("target", "pairs") else "scaled"
    return Candidate.of(candidate.family, values)
