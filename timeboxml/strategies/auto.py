"""Strategy `auto`: a portfolio on shared folds, then tuning, then a blend."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from timeboxml.arrays import Matrix, Transform
from timeboxml.compat import lightgbm, lightgbm_warning
from timeboxml.engine.answer import Answer
from timeboxml.engine.convergence import Convergence
from timeboxml.engine.evaluator import Evaluator
from timeboxml.engine.finalizer import finalize
from timeboxml.engine.forecasting import finalize_forecaster
from timeboxml.engine.loop import Search
from timeboxml.engine.origins import Origins
from timeboxml.engine.session import Session
from timeboxml.engine.stacking import Stacking
from timeboxml.engine.target_weights import TargetWeights
from timeboxml.errors import InputError
from timeboxml.models.estimators import custom_family, describe
from timeboxml.models.family import ModelFamily
from timeboxml.models.registry import FAMILIES, TIME_FAMILIES, booster
from timeboxml.options import CHALLENGE_CORES, DEFAULT_FIT_BUDGET
from timeboxml.preprocessing.codes import Codes
from timeboxml.preprocessing.steps import Chain, Columns
from timeboxml.search.constraints import keeps_constraints
from timeboxml.search.drift_probe import LEAST_PROBED_SECONDS, may_drift
from timeboxml.search.halving import SuccessiveHalving
from timeboxml.search.lag_candidates import lag_candidates
from timeboxml.search.opening import Opening
from timeboxml.search.portfolio import (
    STEERED,
    Portfolio,
    portfolio_candidates,
)
from timeboxml.search.proposer import Candidate, Proposer
from timeboxml.search.refinement import Refinement
from timeboxml.search.rules import Plan, Shape, plan_for, rules_for
from timeboxml.search.sharing import SharedWithLags
from timeboxml.search.target_forms import FormFinder, target_forms
from timeboxml.search.time_candidates import FAR_OPENING, keeps_recent_values, with_time_candidates
from timeboxml.search.tuning import LONG_OPENING_TRIALS, OPENING_TRIALS, Tuning, trials_per_family
from timeboxml.strategies.auto_blend import AutoBlend
from timeboxml.strategies.auto_costly import run_costly_models
from timeboxml.strategies.auto_interim import InterimAnswers
from timeboxml.strategies.auto_lags import ForecasterBlends, planned_panel
from timeboxml.strategies.auto_pacing import Pacing
from timeboxml.validation.problem import Problem
from timeboxml.validation.splits import subsampled
from timeboxml.validation.timeline import Timeline, is_blurred
from timeboxml.validation.traits import Traits

# Workers preload this module, so each then has LightGBM from its start.
_HAS_LIGHTGBM = lightgbm() is not None


def run(problem: Problem, session: Session) -> Answer | None:
    session.warn(lightgbm_warning())
    extra_models = session.settings.extra_models
    families = _families(extra_models)
    problem = replace(problem, panel=planned_panel(problem, session))
    encoder, problem = encoded(problem, 0 if extra_models else max(2, session.settings.fewest_rows))
    traits = Traits.of(problem)
    steady = problem.chronological and session.store.settled("steady", _is_steady(problem, session))
    core_seconds = session.cores * session.deadline.remaining
    shape = Shape.of(
        problem,
        traits,
        core_seconds if session.timed else CHALLENGE_CORES * DEFAULT_FIT_BUDGET,
        session.timed and not session.settings.member_seconds,
        steady,
    )
    choice = "rules" if problem.taken is None else f"rules for {problem.rows} rows"
    plan = plan_for(problem, *session.store.settled(choice, rules_for(shape)))
    plan = replace(plan, drifts=shape.drifts)
    session.recorder.set(condition=plan.condition, drifts=plan.drifts)
    session.recorder.note(validation=plan.validation)
    panel = problem.panel if all(split.chronological for split in plan.splits) else None
    problem = replace(problem, sample_order=plan.sample_order, panel=panel)
    session.start(problem, plan.splits)
    evaluator = Evaluator(problem, session, families, plan.splits, calibrates=True)
    members, own = session.settings.members, _custom_candidates(extra_models)
    usable = [_refitted(m, families, problem) for m in members if panel or not m.target_form.lags]
    costly_names, costly = run_costly_models(
        evaluator, usable if members else own, plan.sample_rows
    )
    cheap_names = [name for name in extra_models if name not in costly_names]
    own = [one for one in own if one.family in cheap_names]
    blend = AutoBlend(evaluator, plan)
    stacking = _second_layer(evaluator, plan)
    blends = ForecasterBlends(blend, Origins.of(evaluator, panel)) if panel else None
    pacing = Pacing(evaluator, blends or blend, None if blends else _convergence(evaluator, blend))

    def refinement(of: AutoBlend) -> Proposer:
        if plan.sample_order is not None:  # Under successive halving, more time buys more rows.
            return Portfolio(())
        return Refinement(families, of.weights, pacing.can_double, twins=plan.is_long)

    proposer: Proposer
    if members:
        proposer = Portfolio(one for one in usable if one.family not in costly_names)
    else:
        proposer = _proposer(problem, session, traits, plan, own, refinement(blend), blend)
    if panel and blends and not members:
        listed = _allowed(lag_candidates(problem, panel, traits, _HAS_LIGHTGBM), problem)
        lagged = _tuning(Portfolio(listed), refinement(blends.near), problem, session, blends.near)
        share, opening = blends.near_importance, FAR_OPENING[panel.has_horizon] + len(cheap_names)
        proposer = SharedWithLags(proposer, lagged, share, opening, session.timed)
    if plan.sample_order is not None:
        most = len(subsampled(problem, plan.splits[0], pacing.rows_in_memory).fit)
        rows = plan.sample_rows, max(plan.sample_rows, most)
        proposer = SuccessiveHalving(
            proposer, families, rows, session.cores, session.executor.most_threads, pacing.outlook
        )
    interim = InterimAnswers(evaluator, blend, encoder)
    search = Search(
        session, proposer, pacing.evaluate, blends or blend, after_trial=interim.publish
    )
    search.run(pacing.stop, evaluator.stored_trials())
    for name in cheap_names:
        if name not in blend.heard_of and not members:
            session.warn_left_out(name, pacing.failures.get(name, "the search ended first"))
    answer = (
        finalize_forecaster(blends, encoder, stacking, costly)
        if blends
        else finalize(evaluator, blend, encoder, stacking=stacking, costly=costly)
    )
    chosen = [member.trial.candidate for member in answer.members] if answer else []
    if (
        problem.timeline
        and any(map(keeps_recent_values, chosen))
        and not session.settings.keep_rows
    ):
        session.warn(
            "the model forecasts from recent values of the target, so it keeps them; "
            "share it only with people who may see those values"
        )
    return answer


def _convergence(evaluator: Evaluator, blend: AutoBlend) -> Convergence | None:
    """Return the test that ends the search early, or None where it would mislead.

    Under drift validation underrates further models, and under successive halving the gain comes
    from more rows, which are added last. A refit has no search.
    """
    settings, plan = evaluator.session.settings, blend.plan
    can_tell = not (plan.drifts or plan.sample_rows or settings.members)
    return (
        Convergence(evaluator, blend.prediction) if settings.stops_when_done and can_tell else None
    )


def _is_steady(problem: Problem, session: Session) -> bool:
    """Return whether rows in time order show little drift. Drift that was found before stands."""
    has_time = session.deadline.remaining > LEAST_PROBED_SECONDS
    return has_time and not session.settings.has_drifted and not may_drift(problem)


def _second_layer(evaluator: Evaluator, plan: Plan) -> Stacking | TargetWeights | None:
    problem = evaluator.problem
    if problem.target.are_several:
        return TargetWeights(evaluator)
    # Its corrections could run against a constraint.
    if problem.monotone or not plan.has_five_folds:
        return None
    return Stacking.planned(evaluator, booster())


def _refitted(
    member: Candidate, families: Mapping[str, ModelFamily], problem: Problem
) -> Candidate:
    if member.family not in families:
        raise InputError(f"the member {member.family!r} is unknown; give it in extra_models")
    if problem.monotone and not keeps_constraints(member, problem):
        raise InputError("the model was found without these constraints; use fit instead of refit")
    return replace(member, family=booster().name) if member.family == "lightgbm" else member


def _families(extra_models: Mapping[str, Any]) -> dict[str, ModelFamily]:
    built_in = {**FAMILIES, **TIME_FAMILIES}
    if taken := sorted(built_in.keys() & extra_models.keys()):
        raise InputError(f"{taken[0]!r} names one of timeboxml's models; give yours another name")
    return {**built_in, **{name: custom_family(name, one) for name, one in extra_models.items()}}


def encoded(problem: Problem, fewest_rows: int) -> tuple[Transform, Problem]:
    """Code the columns, after dropping the sparse ones that fewer than `fewest_rows` rows have."""
    steps: list[Transform] = []
    features: Matrix = problem.features
    if problem.is_sparse and fewest_rows:
        columns, counts = np.unique(features.indices, return_counts=True)
        if len(common := columns[counts >= fewest_rows]):
            steps.append(Columns(common))
            features = steps[0].transform(features)
    constrained = tuple(column for column, _ in problem.monotone)
    clock = problem.timeline
    # Regular times must still tell their steps once they are coded.
    regular = (clock.column,) if clock and clock.frequency else ()
    blurred = regular if clock and is_blurred(clock.times(features), clock.frequency) else ()
    codes = Codes.fit(features, problem.categorical, (*constrained, *regular), blurred)
    timeline = problem.timeline and _coded_timeline(problem, problem.timeline, codes)
    coded = replace(problem, features=codes.transform(features), timeline=timeline)
    return Chain((*steps, codes, timeline) if timeline else (*steps, codes)), coded


def _coded_timeline(problem: Problem, timeline: Timeline, codes: Codes) -> Timeline:
    column = timeline.column
    # Coded as the difference from a column that all but repeats it, which then tells the time.
    while column in codes.subtracted:
        column = codes.subtracted[column]
    centre, spread = codes.rescaled.get(column, (0.0, 1.0))
    is_date = timeline.is_date and problem.described[column].kind == "date"
    return replace(timeline, column=column, is_date=is_date, centre=centre, spread=spread)


def _custom_candidates(extra_models: Mapping[str, Any]) -> list[Candidate]:
    """Return a candidate for each user-defined model on plain columns, then on scaled ones."""
    feature_sets: list[dict[str, str]] = [{}, {"view": "scaled"}]
    return [
        Candidate.of(name, {"estimator": describe(model), **features})
        for features in feature_sets
        for name, model in extra_models.items()
    ]


def _proposer(
    problem: Problem,
    session: Session,
    traits: Traits,
    plan: Plan,
    own: list[Candidate],
    refinement: Proposer,
    blend: AutoBlend,
) -> Proposer:
    listed = portfolio_candidates(plan.portfolio, traits, _HAS_LIGHTGBM)
    listed = with_time_candidates(listed, problem, traits, _HAS_LIGHTGBM)
    listed = _allowed(listed, problem)
    plain, scaled = own[: len(own) // 2], own[len(own) // 2 :]
    listed = list(dict.fromkeys([*plain, *listed[:2], *scaled, *listed[2:]]))
    steers = plan.portfolio in STEERED and not (own or problem.strings)
    steering = blend.weights if steers else None
    portfolio: Proposer = Portfolio(listed, steering)
    if problem.target.is_regression:
        forms = target_forms(problem.target.values, problem.metric.training_loss)
        built_in = [
            at for at, one in enumerate(listed) if one not in own and one.family in FAMILIES
        ]
        at = next((at for at in built_in if FAMILIES[listed[at].family].losses), built_in[0])
        if len(forms) > 1:
            portfolio = FormFinder(listed[:at], listed[at], listed[at + 1 :], forms, steering)
    if first := _allowed(list(session.settings.first_candidates), problem):
        portfolio = Opening(first, portfolio)
    return _tuning(portfolio, refinement, problem, session, blend)


def _allowed(listed: list[Candidate], problem: Problem) -> list[Candidate]:
    if problem.repeats_parents:
        listed = [one for one in listed if not _stores_rows(one)]
    return [one for one in listed if not problem.monotone or keeps_constraints(one, problem)]


def _stores_rows(candidate: Candidate) -> bool:
    family = FAMILIES.get(candidate.family)
    return family is not None and family.stores_rows(candidate.settings)


def _tuning(
    portfolio: Proposer, refinement: Proposer, problem: Problem, session: Session, blend: AutoBlend
) -> Proposer:
    spaces = {name: family.space for name, family in FAMILIES.items()}
    return Tuning(
        portfolio,
        spaces,
        refinement,
        columns=problem.columns,
        most_trials=lambda: trials_per_family(problem.rows, blend.effective_rows()),
        seed=problem.seed,
        by_seconds=session.timed,
        opening=LONG_OPENING_TRIALS if blend.plan.is_long else OPENING_TRIALS,
    )
