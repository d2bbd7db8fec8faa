"""The claims of sampled Shapley values at default budgets, on games of 5 to 1,000 players with known values."""

from typing import NamedTuple

import numpy as np

from claims import games
from claims.judges.shapley import CONVERGED_ERROR
from claims.verdicts import Verdict
from support.helpers import method

ROUTES = ("text", "kernel-shap", "shap")
ROUNDING = 1e-9


class Trial(NamedTuple):
    truth: np.ndarray
    values: np.ndarray
    stderr: np.ndarray
    result: object

    @property
    def held(self):
        """For each value that is not exact."""
        errors = np.abs(self.values - self.truth)
        is_uncertain = np.maximum(errors, self.stderr) > ROUNDING * np.abs(self.truth).max()
        return (errors <= 2 * self.stderr)[is_uncertain & (self.truth != 0)]

    @property
    def slope(self):
        return np.polyfit(self.truth, self.values, 1)[0]


def trial(game, route, seed):
    """The game as a text whose words are deleted, or as a row of ones against a background of zeros."""
    players = len(game.truth)
    if route == "text":

        def model(texts):
            members = np.zeros((len(texts), players), bool)
            for flags, text in zip(members, texts, strict=True):
                flags[[int(word[1:]) for word in text.split()]] = True
            return game.value(members)

        text = " ".join(f"w{player}" for player in range(players))
        result = method("shap", model, players="words", seed=seed, progress=False).explain([text])
    else:
        explainer = method(route, lambda rows: game.value(rows > 0), seed=seed, progress=False)
        result = explainer.fit(np.zeros((1, players))).explain(np.ones((1, players)))
    stderr = np.zeros(players) if result.stderr is None else result.stderr.ravel()
    return Trial(game.truth, result.values.ravel(), stderr, result)


def paired_least_squares(game, coalitions, rng):
    """Kernel SHAP's regression, on coalitions with their complements whose sizes are all equally likely."""
    players = len(game.truth)
    total = np.diff(game.value(np.repeat([[False], [True]], players, axis=1)))
    sizes = rng.integers(1, players, (coalitions // 2 - 1, 1))
    members = rng.permuted(np.arange(players) < sizes, axis=1)
    gaps = (game.value(members) - game.value(~members)) / 2 - (sizes[:, 0] / players - 0.5) * total
    centred = members - sizes / players
    weighted = (centred / (sizes * (players - sizes))).T
    return np.linalg.lstsq(weighted @ centred + 1, weighted @ gaps)[0] + total / players


def judge(seed, most_players=250):
    rng = np.random.default_rng(seed)
    players = int(np.exp(rng.uniform(np.log(5), np.log(most_players))))
    kinds = games.DEVELOPED_ON + games.HELD_OUT
    game = kinds[rng.integers(len(kinds))](rng, players)
    route = ROUTES[rng.integers(len(ROUTES))]
    name = f"{seed}: {game.name}, {players} players, as {route}"
    found = trial(game, route, seed)
    error = np.abs(found.values - game.truth).max() / np.abs(game.truth).max()
    if found.result.info["exact"]:
        return [Verdict.of("shap: exact", name, error <= ROUNDING)]
    return [
        Verdict.of(f"games: within two standard errors, {found.result.info['algorithm']} algorithm", name, found.held),
        Verdict.of("shap: converged", name, [error <= CONVERGED_ERROR] * int(found.result.converged[0])),
    ]
