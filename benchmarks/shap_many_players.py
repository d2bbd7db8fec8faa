"""Sampled Shapley values at default budgets, from 5 to 1,000 players, beside paired least squares at the same budget.

python benchmarks/shap_many_players.py [FIRST_SEED]

Targets: a slope of 0.95 to 1.05 against the truth, intervals that hold 92 to 98% of the time, and never more error
than paired least squares. The estimators were designed on `games.DEVELOPED_ON`, so the other kinds count.
"""

import sys
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from common import machine, report

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from claims import games
from claims.judges.many_players import paired_least_squares, trial

SEEDS = {5: 2, 12: 16, 20: 12, 50: 8, 200: 4, 500: 2, 1000: 2}  # For each number of players.


def relative_error(values, truth):
    return np.square(values - truth).sum() / np.square(truth).sum()


def measured(kinds, players, route, seeds):
    slopes, held, ours, theirs = [], [], [], []
    for kind, seed in ((kind, seed) for kind in kinds for seed in seeds):
        rng = np.random.default_rng([seed, players])
        game = kind(rng, players)
        found = trial(game, route, seed)
        slopes.append(found.slope)
        held.extend(found.held)
        ours.append(relative_error(found.values, game.truth))
        budget = min(max(2048, 4 * players) if route == "text" else found.result.info.rows, 2**15)
        theirs.append(relative_error(paired_least_squares(game, budget, rng), game.truth))
    by_kind = np.reshape([ours, theirs], (2, len(kinds), -1)).mean(axis=2)
    return {
        "players": players,
        "slope": np.mean(slopes),
        "hold, %": 100 * np.mean(held) if held else "exact",
        "squared error": np.mean(ours),
        "over least squares'": np.mean(ours) / np.mean(theirs),
        "on the worst kind": (by_kind[0] / by_kind[1].clip(min=1e-12)).max(),
    }


if __name__ == "__main__":
    first = int(sys.argv[1]) if len(sys.argv) > 1 else 0
    with threadpool_limits(1):
        for title, kinds in (("held-out games", games.HELD_OUT), ("games of development", games.DEVELOPED_ON)):
            lines = [measured(kinds, players, "text", range(first, first + count)) for players, count in SEEDS.items()]
            report(f"Words of a text, {title}, {machine()}", lines)
        lines = [measured(games.HELD_OUT, players, "shap", range(first, first + 3)) for players in (20, 50, 200)]
        report("Columns of a table, with one background row; least squares gets at most 32,768 coalitions", lines)
