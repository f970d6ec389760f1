"""Strategy `auto`: a portfolio on shared folds, then tuning, then a blend."""

from __future__ import annotations

import math
import pickle
from dataclasses import replace

import numpy as np

from timeboxml.arrays import Array, Matrix
from timeboxml.engine.library import Library, Pick
from timeboxml.engine.loop import search
from timeboxml.engine.session import Session
from timeboxml.engine.validation import Validator
from timeboxml.learn.cache import ByteCache
from timeboxml.learn.calibration import Calibrated, tuned_tilt
from timeboxml.learn.codes import Codes
from timeboxml.learn.compat import lightgbm
from timeboxml.learn.diagnostics import diagnostics
from timeboxml.learn.growth import Allowance
from timeboxml.learn.predictors import Blend, FinalModel, Predictor, Transform
from timeboxml.learn.problem import Problem
from timeboxml.learn.splits import all_rows
from timeboxml.learn.traits import Traits
from timeboxml.learn.views import Chain, Columns
from timeboxml.options import CHALLENGE_CORES, DEFAULT_FIT_BUDGET
from timeboxml.runtime.jobs import Outcome
from timeboxml.search.mixture import Mixture
from timeboxml.search.portfolio import Portfolio, portfolio_candidates
from timeboxml.search.proposer import Candidate, Proposer
from timeboxml.search.rules import Plan, Shape, plan_for

#: Of the time for the refits: room for the last round and for sending the models back.
REFIT_SLACK = 0.1

# The nursery imports this module, so every worker then has LightGBM from its start.
_HAS_LIGHTGBM = lightgbm() is not None


def run(problem: Problem, session: Session) -> FinalModel | None:
    encoder, problem = _encoded(problem)
    session.pool.share(replace(problem, cache=ByteCache(session.cache_bytes)))
    traits = Traits.of(problem)
    core_seconds = session.cores * session.deadline.remaining
    nominal = CHALLENGE_CORES * DEFAULT_FIT_BUDGET
    plan = plan_for(problem, Shape.of(problem, traits, core_seconds if session.timed else nominal))
    session.journal.note(
        condition=f"{plan.portfolio}; {plan.validation}", validation=plan.validation
    )
    proposer = _proposer(problem, session, traits, plan)
    session.pool.await_workers(session.deadline)
    library = Library(problem, session, plan)
    validator = Validator(problem, session, plan, library)
    search(session, proposer, validator.evaluate, validator.stop)
    with session.journal.phase("refit"):
        model = _finish(problem, session, library, validator)
    return model and replace(model, encoder=encoder)


def _encoded(problem: Problem) -> tuple[Transform, Problem]:
    """Code the columns. Of sparse ones, drop those that at most one row has."""
    steps: list[Transform] = []
    features: Matrix = problem.features
    if problem.is_sparse:
        columns, counts = np.unique(features.indices, return_counts=True)
        if (counts > 1).any():
            steps.append(Columns(columns[counts > 1]))
            features = steps[0].transform(features)
    steps.append(Codes.fit(features, problem.categorical))
    return Chain(tuple(steps)), replace(problem, features=steps[-1].transform(features))


def _proposer(problem: Problem, session: Session, traits: Traits, plan: Plan) -> Proposer:
    without = session.settings.without
    candidates = portfolio_candidates(
        plan.portfolio, traits, _HAS_LIGHTGBM and "lightgbm" not in without
    )
    if "views" in without:
        candidates = [_without_views(candidate) for candidate in candidates]
    portfolio = Portfolio(candidates)
    if plan.drifts or "tuning" in without:
        return portfolio
    return Mixture(portfolio, columns=problem.columns, seed=problem.seed, by_seconds=session.timed)


def _without_views(candidate: Candidate) -> Candidate:
    values = {k: v for k, v in candidate.values.items() if k not in ("keep", "components")}
    if "view" in values:
        values["view"] = "plain" if values["view"] in ("target", "pairs") else "scaled"
    return Candidate.of(candidate.family, values)


def _finish(
    problem: Problem, session: Session, library: Library, validator: Validator
) -> FinalModel | None:
    picks = library.choose(session.deadline.remaining)
    outcomes = _refit(problem, session, picks, validator)
    models: list[tuple[Pick, tuple[bytes, ...]]] = []
    spare = session.deadline.remaining - sum(pick.predict_seconds for pick in picks)
    for pick in sorted(picks, key=lambda pick: -pick.weight):
        outcome = outcomes.get(id(pick))
        if outcome and outcome.ok and outcome.value.model:
            models.append((pick, (outcome.value.model,)))
        elif pick.member.models:
            # After a failed refit, one fold model costs no more than was reserved for it.
            unrefitted = library.as_it_is(pick.member, pick.weight)
            extra = unrefitted.predict_seconds - pick.predict_seconds
            affordable = not pick.refit or extra <= spare
            spare -= extra * affordable
            models.append(
                (unrefitted, pick.member.models if affordable else pick.member.models[:1])
            )
    if not models:
        ready = [member for member in library.members if member.models][:1]
        models = [(library.as_it_is(member, 1.0), member.models[:1]) for member in ready]
    return _blend(problem, session, library, models) if models else None


def _refit(
    problem: Problem, session: Session, picks: list[Pick], validator: Validator
) -> dict[int, Outcome]:
    refits = sorted((pick for pick in picks if pick.refit), key=lambda pick: -pick.refit_seconds)
    end = session.deadline.earlier(sum(pick.predict_seconds for pick in picks))
    until, planned = end.share(1 - REFIT_SLACK), sum(pick.refit_seconds for pick in refits)
    stretch = max(1.0, until.remaining * min(session.cores, len(refits)) / planned) if refits else 1
    model_bytes = 2 * session.model_bytes / max(2, len(refits))
    jobs = [
        validator.job(
            pick.member.candidate,
            all_rows(problem),
            Allowance(stretch * pick.refit_seconds, until, model_bytes=model_bytes),
            math.inf,
            rounds=pick.rounds,
        )
        for pick in refits
    ]
    return dict(zip(map(id, refits), session.refit(jobs, end)))


def _blend(
    problem: Problem,
    session: Session,
    library: Library,
    models: list[tuple[Pick, tuple[bytes, ...]]],
) -> FinalModel:
    total = sum(pick.weight for pick, _ in models)
    members: list[Predictor] = []
    weights: list[float] = []
    for pick, packed in models:
        for model in map(pickle.loads, packed):
            members.append(Calibrated(model, pick.member.link) if pick.member.link else model)
            weights.append(pick.weight / total / len(packed))
    blended: Array = np.sum(
        [pick.weight / total * pick.member.prediction for pick, _ in models], axis=0
    )
    tilt = tuned_tilt(
        problem.objective.name, problem.target, blended, lambda p: problem.score(library.rows, p)
    )
    session.journal.note(
        blend_score=problem.score(library.rows, tilt.transform(blended) if tilt else blended),
        diagnostics=diagnostics(library.truth, blended),
        blend=[
            {
                "name": pick.member.candidate.family,
                "settings": pick.member.candidate.values,
                "weight": pick.weight / total,
                "score": pick.member.score,
                "refitted": pick.refit,
            }
            for pick, _ in models
        ],
    )
    return FinalModel(Blend(tuple(members), tuple(weights)), finish=tilt)
