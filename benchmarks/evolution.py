"""Evolution against random sampling from the same grammar: equal evaluations, neither seeded."""

from __future__ import annotations

import argparse
import math
import pickle
import re
import warnings
from pathlib import Path
from random import Random
from statistics import fmean

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import norm, wilcoxon

from benchmarks.paper_tables import PaperSplit, paper_splits
from timeboxml.data.target import Target
from timeboxml.data.task import Task
from timeboxml.engine.fold_job import FoldRequest, fit_fold
from timeboxml.metrics.catalog import find_metric
from timeboxml.models.pipelines.assembly import Assembler
from timeboxml.models.pipelines.family import pipeline_family
from timeboxml.runtime.cache import ByteCache
from timeboxml.runtime.jobs import Job, Status, run_job
from timeboxml.search.dsge.evolution import Evolution, Parameters
from timeboxml.search.dsge.genotype import express
from timeboxml.search.dsge.pipeline_grammar import OWN_GRAMMAR, load_grammar
from timeboxml.search.proposer import Candidate, Result
from timeboxml.validation.problem import Problem
from timeboxml.validation.splits import Split, all_rows, folds
from timeboxml.validation.traits import Traits

TREE_COUNT = re.compile(r"(n_estimators:|hist_boosting max_iter:)(\d+)")


def compare(split: PaperSplit, evaluations: int, tree_share: float) -> list[tuple[float, float]]:
    """Search fitness and test score of the best pipeline: evolution's, then random sampling's."""
    warnings.simplefilter("ignore")
    classes = int(max(split.y.max(), split.y_test.max())) + 1
    task, width = (Task.MULTICLASS, classes) if classes > 2 else (Task.BINARY, 1)
    target = Target(task, split.y, width)
    metric = find_metric("f1_weighted", target)
    problem = Problem(
        split.X, target, split.categorical, metric, seed=split.number, cache=ByteCache(2**28)
    )
    traits, splits = Traits.of(problem), folds(problem, 3)
    grammar, assembler = load_grammar(OWN_GRAMMAR, traits, {}), Assembler(traits, problem.seed, {})

    def request(phenotype: str, fold: Split) -> FoldRequest:
        fewer = TREE_COUNT.sub(lambda m: f"{m[1]}{math.ceil(int(m[2]) * tree_share)}", phenotype)
        return FoldRequest(
            pipeline_family(assembler), Candidate.of("pipeline", {"phenotype": fewer}), fold
        )

    def fitness(phenotype: str) -> float:
        outcomes = [run_job(Job(fit_fold, (request(phenotype, s),)), problem) for s in splits]
        if not all(outcome.ok for outcome in outcomes):
            return -math.inf
        return fmean(problem.score(s.score, o.value.prediction) for s, o in zip(splits, outcomes))

    def best(found: dict[str, float]) -> tuple[float, float]:
        phenotype = max(found, key=found.__getitem__)
        model = pickle.loads(fit_fold(problem, request(phenotype, all_rows(problem))).model or b"")
        truth = Target(task, split.y_test, width)
        return found[phenotype], metric.score(truth, model.predict(split.X_test))

    evolved: dict[str, float] = {}
    evolution = Evolution(grammar, Parameters.for_trials(evaluations), problem.seed)
    while len(evolved) < evaluations and (candidate := evolution.ask()):
        phenotype = candidate.settings["phenotype"]
        evolved[phenotype] = fitness(phenotype)
        evolution.tell(Result(candidate, Status.OK, evolved[phenotype]))
    # The same seed gives both searches the same first population, which sharpens the pairing.
    sampled: dict[str, float] = {}
    random = Random(problem.seed)
    while len(sampled) < len(evolved):
        phenotype = express(grammar, {}, random).phenotype
        sampled[phenotype] = evolved[phenotype] if phenotype in evolved else fitness(phenotype)
    return [best(evolved), best(sampled)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--evaluations", type=int, default=100)
    parser.add_argument("--splits", type=int, default=3, help="the first so many of each table")
    parser.add_argument("--tree-share", type=float, default=1, help="cheapens both searches")
    given = parser.parse_args()
    splits = [split for split in paper_splits(given.folder) if split.number < given.splits]
    results = np.array(
        Parallel(2)(
            delayed(compare)(split, given.evaluations, given.tree_share) for split in splits
        )
    )
    for column, name in enumerate(("search fitness", "test score")):
        evolved, sampled = results[:, :, column].T
        p = wilcoxon(evolved, sampled).pvalue
        effect = norm.isf(p / 2) / math.sqrt(len(splits))
        print(
            f"{name}: evolution {evolved.mean():.4f}, random {sampled.mean():.4f}; "
            f"{(evolved > sampled).sum()} wins and {(evolved < sampled).sum()} losses in "
            f"{len(splits)} pairs; p = {p:.2g}, r = {effect:.2f}"
        )


if __name__ == "__main__":
    main()
