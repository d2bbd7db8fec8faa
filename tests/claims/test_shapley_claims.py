"""Short runs of the judges of Shapley values, effects and intervals. The benchmark `quality/claims` has long ones."""

import numpy as np
import pytest

from claims import games, verdicts
from claims.judges import backgrounds, effects, intervals, many_players, shapley
from support.shapley import brute_force

pytestmark = pytest.mark.filterwarnings("ignore")


def check(tallies, least_held):
    for claim, tally in tallies.items():
        if "within" in claim:
            assert tally.made < 100 or least_held <= 1 - tally.share_false <= 0.99, claim
        else:
            assert not tally.false, (claim, tally.false_cases)


def test_no_verdict_on_a_table_is_false():
    tallies = verdicts.run(shapley.judge, range(60))
    assert tallies["shap: exact"].cases >= 50 and tallies["an unseen category is named"].cases >= 10
    check(tallies, 0.85)


def test_effects_are_those_of_the_models_own_answers():
    tallies = verdicts.run(effects.judge, range(56))
    assert sum(tally.cases for tally in tallies.values()) >= 50
    check(tallies, 1)


def test_intervals_hold_over_backgrounds_of_any_size():
    tallies = verdicts.run(backgrounds.judge, range(40))
    assert sum(tally.made >= 100 for claim, tally in tallies.items() if "within" in claim) >= 3
    check(tallies, 0.9)


def test_intervals_hold_for_any_number_of_players():
    tallies = verdicts.run(many_players.judge, range(30))
    assert sum(tally.made >= 100 for claim, tally in tallies.items() if "within" in claim) == 2
    check(tallies, 0.92)


def test_intervals_over_rows_hold():
    tallies = verdicts.run(intervals.judge, range(36)).values()
    assert len(tallies) == len(intervals.KINDS)
    assert sum(tally.false for tally in tallies) <= 0.12 * sum(tally.made for tally in tallies)


@pytest.mark.parametrize("kind", games.DEVELOPED_ON + games.HELD_OUT)
def test_a_games_known_values_are_those_of_brute_force(kind):
    game = kind(np.random.default_rng(0), 8)
    np.testing.assert_allclose(game.truth, brute_force(game.value, 8)[0][:, 0], atol=1e-12)


@pytest.mark.parametrize("kind", games.DEVELOPED_ON)
def test_many_words_get_unbiased_values_with_less_error_than_least_squares(kind):
    ours, theirs, slopes = [], [], []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        game = kind(rng, 120)
        trial = many_players.trial(game, "text", 0)
        slopes.append(trial.slope)
        ours.append(np.square(trial.values - game.truth).sum())
        theirs.append(np.square(many_players.paired_least_squares(game, 2048, rng) - game.truth).sum())
    assert np.mean(slopes) == pytest.approx(1, abs=0.05)
    assert sum(ours) < sum(theirs)
