"""How often a leaderboard claims a difference: between equal entrants, and across a real gap."""

from __future__ import annotations

import argparse
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from timeboxml.arrays import Array
from timeboxml.metrics.leaderboard import Result, leaderboard
from timeboxml.metrics.resampling import resampled_scores
from timeboxml.metrics.scores import score

GAP_ERRORS, FEWEST_TOURNAMENTS = 3, 40
#: In time order, each entrant's error is this like its error on the row before.
PERSISTENCE = 0.8


@dataclass(frozen=True)
class Setting:
    entrants: int = 2
    sets: int = 1
    seeds: int = 1
    rows: int = 400
    metric: str = "auc_metric"
    chronological: bool = False


SETTINGS = (
    Setting(),
    Setting(metric="r2_metric", chronological=True),
    Setting(seeds=3),
    Setting(entrants=3, sets=5),
    Setting(entrants=5),
    Setting(rows=60, metric="bac_metric"),
    Setting(entrants=30),
)


def simulated_set(
    setting: Setting, noises: list[float], random: np.random.Generator
) -> list[Array]:
    """The solution, and for each noise a prediction that sees the signal through it."""
    shocks = random.normal(size=(2 + len(noises), setting.rows, 1))
    if setting.chronological:
        shocks = lfilter([np.sqrt(1 - PERSISTENCE**2)], [1, -PERSISTENCE], shocks, axis=1)
    truth = shocks[0] + 0.5 * shocks[1]
    seen = [shocks[0] + noise * own for noise, own in zip(noises, shocks[2:])]
    if setting.metric == "r2_metric":
        return [truth, *seen]
    return [(truth > 0).astype(float), *(1 / (1 + np.exp(-each)) for each in seen)]


def leader_noise(setting: Setting, random: np.random.Generator) -> float:
    """The noise at which an entrant leads by `GAP_ERRORS` of the mean difference's error."""
    low, high = 0.0, 1.0
    for _ in range(8):
        noise, gaps = (low + high) / 2, []
        for _ in range(1000):
            truth, *guesses = simulated_set(setting, [noise, 1.0] * setting.seeds, random)
            scores = [score(setting.metric, truth, guess, multiclass=False) for guess in guesses]
            gaps.append(np.mean(scores[::2]) - np.mean(scores[1::2]))
        errors = np.mean(gaps) / np.std(gaps) * np.sqrt(setting.sets)
        low, high = (noise, high) if errors > GAP_ERRORS else (low, noise)
    return (low + high) / 2


def claims(setting: Setting, first: float, random: np.random.Generator) -> set[tuple[str, str]]:
    """One tournament, in which entrant 0 has the noise `first` and every other has 1."""
    players = [(who, seed) for who in range(setting.entrants) for seed in range(setting.seeds)]
    results = {}
    for name in range(setting.sets):
        truth, *guesses = simulated_set(
            setting, [1.0 if who else first for who, _ in players], random
        )
        for (who, seed), guess in zip(players, guesses):
            drawn = resampled_scores(
                setting.metric, truth, guess, multiclass=False, chronological=setting.chronological
            )
            results[str(who), str(name), seed] = Result(float(drawn.mean()), drawn.tolist())
    return {(entry.entrant, other) for entry in leaderboard(results) for other in entry.ahead_of}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matches", type=int, default=400, help="for each figure")
    matches = parser.parse_args().matches
    for setting in SETTINGS:
        count = max(
            FEWEST_TOURNAMENTS, matches // (setting.entrants * setting.sets * setting.seeds)
        )
        random = np.random.default_rng(0)
        false = sum(bool(claims(setting, 1.0, random)) for _ in range(count))
        noise = leader_noise(setting, random)
        found = sum(("0", "1") in claims(setting, noise, random) for _ in range(count))
        figures = f"false claims {false / count:.1%}, gap found {found / count:.1%}"
        print(f"{setting}, {count} tournaments: {figures}", flush=True)


if __name__ == "__main__":
    main()
