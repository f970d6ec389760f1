"""Strategy `dsge`: pipelines evolved under a grammar (Assunção et al., 2020)."""

from __future__ import annotations

import math
import pickle
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np

from timeboxml.engine.loop import Trial, search
from timeboxml.engine.session import Session
from timeboxml.engine.shortlist import FEW_ROWS, Finalist, Shortlist
from timeboxml.learn.cache import ByteCache
from timeboxml.learn.diagnostics import diagnostics
from timeboxml.learn.pipelines.assembly import Assembler
from timeboxml.learn.pipelines.export import export_script
from timeboxml.learn.pipelines.fitting import CrossValidation, cross_validate, fit_pipeline
from timeboxml.learn.pipelines.phenotype import vote_of
from timeboxml.learn.predictors import Blend, FinalModel
from timeboxml.learn.problem import Problem
from timeboxml.learn.splits import Split, all_rows, folds, holdout, scored_rows
from timeboxml.learn.traits import Traits
from timeboxml.runtime.clock import Deadline
from timeboxml.runtime.jobs import Job, Status
from timeboxml.search.dsge.evolution import Evolution, Parameters
from timeboxml.search.dsge.genotype import express
from timeboxml.search.dsge.pipeline_grammar import OWN_GRAMMAR, default_genotypes, load_grammar
from timeboxml.search.proposer import Candidate, Result

FOLDS = 3
#: The paper's limit for one pipeline, and ours as a share of a shorter budget.
PIPELINE_SECONDS, PIPELINE_SHARE = 300.0, 0.15
#: A small forest that measures what the data costs, and is the answer if all else fails.
PROBE = "{role}:extra_trees n_estimators:10 max_features:sqrt min_samples_leaf:2"
#: An average pipeline costs about this many probes per fold.
PROBES_PER_PIPELINE = 6
#: With fewer trials in prospect, one fold serves the search better than three. On few rows one
#: fold is mostly noise, so there it is the last resort.
FEWEST_TRIALS_FOR_FOLDS, FEWEST_ON_FEW_ROWS = 40, 8
#: Of the budget: the most that refitting and predicting may be planned to take.
ENDING_SHARE = 0.3


def run(problem: Problem, session: Session) -> FinalModel | None:
    settings, plain = session.settings, session.settings.plain_evolution
    traits = Traits.of(problem)
    grammar = load_grammar(Path(settings.grammar or OWN_GRAMMAR), traits, settings.components)
    session.pool.share(replace(problem, cache=ByteCache(0 if plain else session.cache_bytes)))
    session.pool.await_workers(session.deadline)
    seeds = [] if plain or settings.grammar else default_genotypes(grammar, traits)
    defaults = {express(grammar, seed, Random(0)).phenotype for seed in seeds}
    shortlist = Shortlist(problem, session, not plain, defaults)
    assembler = Assembler(traits, problem.seed, settings.components)
    judge = _Judge(problem, session, assembler, shortlist)
    trials = judge.probe()
    parameters = Parameters() if plain else Parameters.for_trials(trials)
    session.journal.note(
        condition=f"population {parameters.population}, {len(judge.splits)} of {FOLDS} folds",
        validation=[split.name for split in judge.splits],
    )
    evolution = Evolution(grammar, parameters, problem.seed, seeds)
    search(session, evolution, judge.evaluate, judge.stop)
    session.journal.note(generations=evolution.history())
    with session.journal.phase("refit"):
        return judge.refit()


class _Judge:
    def __init__(
        self, problem: Problem, session: Session, assembler: Assembler, shortlist: Shortlist
    ) -> None:
        self._problem, self._session, self._assembler = problem, session, assembler
        self._plain = session.settings.plain_evolution
        self._budget = session.deadline.remaining
        self.splits: list[Split] = (
            [holdout(problem, 1 / FOLDS)] if problem.chronological else folds(problem, FOLDS)
        )
        self._shortlist = shortlist
        self._fallback: bytes | None = None
        self._fallback_score = -math.inf
        self._fallback_seconds = self._ending_seconds = 0.0

    def probe(self) -> float:
        """Choose the folds, and return how many trials the budget should pay for."""
        session = self._session
        role = "regressor" if self._problem.target.is_regression else "classifier"
        steps = replace(self._assembler, own={}).steps(PROBE.format(role=role))
        job = Job(cross_validate, (steps, self.splits[:1], -math.inf, -math.inf))
        [outcome] = session.pool.run([job], session.deadline.share(0.6))
        if outcome.ok:
            self._keep_fallback(outcome.value, -math.inf)
        if not session.timed:
            return session.settings.max_trials or math.inf
        fits = session.cores * self._budget / (PROBES_PER_PIPELINE * max(outcome.seconds, 1e-3))
        fewest = FEWEST_ON_FEW_ROWS if self._problem.rows < FEW_ROWS else FEWEST_TRIALS_FOR_FOLDS
        if fits < fewest * FOLDS and not self._plain:
            self.splits = self.splits[:1]
        return fits / len(self.splits)

    def stop(self) -> Deadline:
        return self._session.deadline.earlier(self._ending_seconds + self._fallback_seconds)

    def evaluate(self, candidate: Candidate) -> Trial:
        phenotype = candidate.values["phenotype"]
        try:
            steps = self._assembler.steps(phenotype)
        except (ValueError, TypeError, RecursionError) as error:
            return Result(candidate, Status.ERROR, detail=str(error))
        hopeless = -math.inf if self._plain else self._shortlist.hopeless_below(self.splits)
        arguments = (steps, self.splits, hopeless, self._fallback_score)
        limit = min(PIPELINE_SECONDS, PIPELINE_SHARE * self._budget)
        [outcome] = yield [Job(cross_validate, arguments, limit)]
        if not outcome.ok:
            return Result(candidate, outcome.status, None, outcome.seconds, outcome.detail)
        validation: CrossValidation = outcome.value
        if len(validation.scores) < len(self.splits):
            score = self._shortlist.estimate_from_first_fold(validation.scores[0])
            return Result(candidate, Status.OK, score, outcome.seconds, "stopped after one fold")
        finalist = Finalist.of(phenotype, validation, self._session)
        if finalist.refit_seconds + finalist.predict_seconds > ENDING_SHARE * self._budget:
            detail = "too slow to refit and predict"
            return Result(candidate, Status.TIMEOUT, None, outcome.seconds, detail)
        if validation.model and finalist.fitness > self._fallback_score:
            self._keep_fallback(validation, finalist.fitness)
        if self._shortlist.add(finalist, self.splits):
            chosen = self._shortlist.choose(self.splits, ENDING_SHARE * self._budget)
            self._ending_seconds = self._shortlist.seconds_for(chosen)
        return Result(candidate, Status.OK, finalist.fitness, outcome.seconds)

    def refit(self) -> FinalModel | None:
        session = self._session
        votes = self._shortlist.choose(self.splits, session.deadline.remaining)
        chosen = sorted(dict.fromkeys(votes), key=lambda finalist: -finalist.refit_seconds)
        jobs = [
            Job(fit_pipeline, (self._assembler.steps(finalist.phenotype), all_rows(self._problem)))
            for finalist in chosen
        ]
        predicting = max(self._fallback_seconds, sum(f.predict_seconds for f in chosen))
        outcomes = session.refit(jobs, session.deadline.earlier(predicting))
        fitted = {f: outcome.value.model for f, outcome in zip(chosen, outcomes) if outcome.ok}
        if not fitted:
            session.journal.note(refit="not possible: the best model of one fold answers")
            return FinalModel.of(pickle.loads(self._fallback)) if self._fallback else None
        votes = [finalist for finalist in votes if finalist in fitted]
        weights = tuple(votes.count(finalist) / len(votes) for finalist in fitted)
        phenotype = vote_of([finalist.phenotype for finalist in votes])
        rows = scored_rows(self.splits)
        validated = np.mean([np.vstack(finalist.predictions) for finalist in votes], axis=0)
        session.journal.note(
            diagnostics=diagnostics(self._problem.target.take(rows), validated),
            pipeline=phenotype,
            fitness=self._shortlist.fitness_of(votes, self.splits),
            blend=[{"name": f.phenotype, "weight": weight} for f, weight in zip(fitted, weights)],
            script=export_script(self._assembler, phenotype),
        )
        return FinalModel(Blend(tuple(fitted.values()), weights))

    def _keep_fallback(self, validation: CrossValidation, score: float) -> None:
        self._fallback, self._fallback_score = validation.model, score
        self._fallback_seconds = self._session.predict_seconds(validation.row_seconds)
