"""Sampled Shapley values at default budgets, from 5 to 1,000 players, beside paired least squares at the same budget.

The estimators were designed on `games.DEVELOPED_ON`, so the other kinds count.
"""

import click
import numpy as np

from benchmarks.runner import Benchmark, Details, Table, Target
from benchmarks.runner.cells import percent
from claims import games
from claims.judges.many_players import paired_least_squares, trial

benchmark = Benchmark(
    tables=["shap-many-players"],
    options=[click.Option(["--first"], default=100, show_default=True, help="The first seed.")],
    threads=1,
)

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
        "intervals that hold": np.mean(held) if held else "exact",
        "squared error over squared truth": np.mean(ours),
        "as a share of least squares'": np.mean(ours) / np.mean(theirs),
        "the same on the worst kind of game": (by_kind[0] / by_kind[1].clip(min=1e-12)).max(),
    }


def on_texts(kinds, first):
    return [measured(kinds, players, "text", range(first, first + count)) for players, count in SEEDS.items()]


@benchmark.part
def held_out_games(first):
    fewest, *sampled = on_texts(games.HELD_OUT, first)
    yield Details("The fewest words", [fewest])
    lines = []
    for line in sampled:
        players, slope, held = line["players"], line["slope"], line["intervals that hold"]
        lines.append(line | {"slope": f"{slope:.3f}", "intervals that hold": percent(held)})
        yield Target(f"{players} players: slope against the truth", slope, least=0.95, most=1.05)
        yield Target(f"{players} players: share of intervals that hold", held, least=0.92, most=0.98)
        yield Target(f"{players} players: share of least squares' error", line["as a share of least squares'"], most=1)
    yield Table("shap-many-players", lines)


@benchmark.part
def games_of_development(first):
    yield Details("Words of a text, on the games of development", on_texts(games.DEVELOPED_ON, first))


@benchmark.part
def columns(first):
    lines = [measured(games.HELD_OUT, players, "shap", range(first, first + 3)) for players in (20, 50, 200)]
    yield Details("Columns of a table, with one background row; least squares gets at most 32,768 coalitions", lines)
