"""How many of 1,000 random pipelines fit and predict, over the five kinds of sample data."""

from __future__ import annotations

import warnings
from collections import Counter
from random import Random

from joblib import Parallel, delayed

from timeboxml.data.samples import samples
from timeboxml.data.target import Target
from timeboxml.data.writer import Labelled
from timeboxml.engine.fold_job import FoldRequest, fit_fold
from timeboxml.metrics.catalog import find_metric
from timeboxml.models.pipelines.assembly import Assembler
from timeboxml.models.pipelines.family import pipeline_family
from timeboxml.runtime.cache import ByteCache
from timeboxml.runtime.jobs import Job, run_job
from timeboxml.search.dsge.genotype import express
from timeboxml.search.dsge.pipeline_grammar import OWN_GRAMMAR, load_grammar
from timeboxml.search.proposer import Candidate
from timeboxml.validation.problem import Problem
from timeboxml.validation.splits import folds
from timeboxml.validation.traits import Traits

PIPELINES_PER_SET, ROWS = 200, 300


def failures(data: Labelled) -> list[str]:
    warnings.simplefilter("ignore")
    target = Target.from_solution(data.labels[:ROWS].reshape(ROWS, -1).astype(float), data.task)
    metric, cache = find_metric(data.task.default_metric, target), ByteCache(2**27)
    problem = Problem(data.features[:ROWS], target, tuple(data.categorical), metric, cache=cache)
    traits, random, split = Traits.of(problem), Random(0), folds(problem, 3)[0]
    grammar, assembler = load_grammar(OWN_GRAMMAR, traits, {}), Assembler(traits, 0, {})
    phenotypes = [express(grammar, {}, random).phenotype for _ in range(PIPELINES_PER_SET)]
    outcomes = [
        run_job(
            Job(
                fit_fold,
                (
                    FoldRequest(
                        pipeline_family(assembler),
                        Candidate.of("pipeline", {"phenotype": p}),
                        split,
                    ),
                ),
            ),
            problem,
        )
        for p in phenotypes
    ]
    return [f"{data.name}: {outcome.detail[:150]}" for outcome in outcomes if not outcome.ok]


def main() -> None:
    by_set = Parallel(2)(delayed(failures)(data) for data in samples())
    reasons = Counter(reason for own in by_set for reason in own)
    for reason, count in reasons.most_common():
        print(count, reason)
    total = PIPELINES_PER_SET * len(by_set)
    print(f"{total - sum(reasons.values())} of {total} fit and predict")


if __name__ == "__main__":
    main()
