"""GP-UCB against random search at equal evaluations, on Branin and Hartmann-6."""

from __future__ import annotations

from typing import Callable

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import wilcoxon

from timeboxml.arrays import Array
from timeboxml.models.space import Range
from timeboxml.runtime.jobs import Status
from timeboxml.search.gp_ucb import KAPPA, GpUcb
from timeboxml.search.proposer import Result

SEEDS = 20
RELEASED_KAPPA = 10.0
HARTMANN_HEIGHTS = np.array([1.0, 1.2, 3.0, 3.2])
HARTMANN_WIDTHS = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
HARTMANN_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def branin_regret(unit: Array) -> float:
    x, y = 15 * unit[0] - 5, 15 * unit[1]
    valley = (y - 5.1 * x**2 / (4 * np.pi**2) + 5 * x / np.pi - 6) ** 2
    return float(valley + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10 - 0.397887)


def hartmann_regret(unit: Array) -> float:
    distances = (HARTMANN_WIDTHS * (unit - HARTMANN_CENTRES) ** 2).sum(axis=1)
    return float(3.32237 - HARTMANN_HEIGHTS @ np.exp(-distances))


def gp_ucb_best(
    regret: Callable[[Array], float], dimensions: int, evaluations: int, seed: int, kappa: float
) -> float:
    proposer = GpUcb("f", {f"x{i}": Range(0, 1) for i in range(dimensions)}, seed, kappa=kappa)
    found: list[float] = []
    while len(found) < evaluations and (candidate := proposer.ask()):
        found.append(regret(np.array(list(candidate.settings.values()))))
        proposer.tell(Result(candidate, Status.OK, -found[-1]))
    return min(found)


def main() -> None:
    for regret, dimensions, evaluations in ((branin_regret, 2, 30), (hartmann_regret, 6, 60)):
        random = np.array(
            [
                min(map(regret, np.random.default_rng(seed).random((evaluations, dimensions))))
                for seed in range(SEEDS)
            ]
        )
        print(f"{regret.__name__}, {evaluations} evaluations: random {np.median(random):.3f}")
        for kappa in (KAPPA, RELEASED_KAPPA):
            ours = Parallel(2)(
                delayed(gp_ucb_best)(regret, dimensions, evaluations, seed, kappa)
                for seed in range(SEEDS)
            )
            print(
                f"  kappa {kappa:g}: median {np.median(ours):.3f}, better on "
                f"{(ours < random).sum()} of {SEEDS} seeds, p = {wilcoxon(ours, random).pvalue:.1g}"
            )


if __name__ == "__main__":
    main()
