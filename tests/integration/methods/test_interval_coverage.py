"""Each 95% interval holds its true value about that often, over many simulated samples.

Kernel SHAP's intervals and those of an audit's attributes are simulated beside their methods.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pellucid
from pellucid.toolkit import intervals
from pellucid_dive.auditing import confirmation
from support.helpers import method

rng = np.random.default_rng(0)
EDGES = np.linspace(-1, 1, 41)
COARSE = np.linspace(-1, 1, 5)


def assert_covers(held):
    assert 0.925 <= np.mean(held) <= 0.985


def within(results, truth):
    return [np.abs(result.values.squeeze() - truth) <= 1.96 * result.stderr.squeeze() for result in results]


def uniform(rows, columns=2):
    return rng.uniform(-1, 1, (rows, columns))


@pytest.mark.parametrize("rows", [60, 200, 2000])
@pytest.mark.parametrize("interaction", [0, 1])
def test_ale(rows, interaction):
    explainer = method("ale", lambda x: interaction * x[:, 0] * x[:, 1] + x[:, 0] ** 2)
    effects = [explainer.explain(uniform(rows), [0], grid={0: EDGES})[0] for _ in range(300)]
    assert_covers(within(effects, EDGES**2 - 1 / 3))


def test_ale_of_a_pair_and_of_categories():
    explainer = method("ale", lambda x: x[:, 0] * x[:, 1] * (1 + x[:, 2]))
    surfaces = [explainer.explain(uniform(300, 3), [(0, 1)], grid={0: COARSE, 1: COARSE})[0, 1] for _ in range(200)]
    assert_covers(within(surfaces, np.outer(COARSE, COARSE)))
    explainer = method("ale", lambda x: x[:, 0] * (1 + x[:, 1]))
    samples = (np.c_[rng.integers(0, 4, 300), uniform(300, 1)] for _ in range(300))
    assert_covers(within([explainer.explain(x, [0], categorical=[0])[0] for x in samples], np.arange(4) - 1.5))


def test_partial_dependence():
    explainer = method("partial-dependence", lambda x: x[:, 0] * x[:, 1] + x[:, 0] ** 2 + 2 * x[:, 1])
    assert_covers(within([explainer.explain(uniform(80), [0], grid={0: COARSE})[0] for _ in range(400)], COARSE**2))


@pytest.mark.parametrize("interaction", [0, 1])
@pytest.mark.parametrize("correlation", [0, 0.8])
def test_pd_variance(interaction, correlation):
    explainer = method("pd-variance", lambda x: 2 * x[:, 0] + x[:, 1] + interaction * x[:, 0] * x[:, 1])
    samples = (rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 300) for _ in range(250))
    grid = dict.fromkeys([0, 1], np.linspace(-5, 5, 101))
    assert_covers(within([explainer.explain(x, grid=grid) for x in samples], [2, 1]))


def test_pd_variance_on_its_own_grid_and_unweighted():
    def model(x):
        return x[:, 0] * (2 + x[:, 1])

    results = [method("pd-variance", model).explain(uniform(400), [0]) for _ in range(300)]
    assert_covers(within(results, 2 / np.sqrt(3)))
    explainer = method("pd-variance", model, weighted=False)
    results = [explainer.explain(uniform(100), [0], grid={0: COARSE}) for _ in range(300)]
    assert_covers(within(results, 2 * COARSE.std(ddof=1)))


def test_pd_variance_of_a_long_tail():
    data = rng.lognormal(size=(10_000, 1))
    assert method("pd-variance", lambda x: x).explain(data).values == pytest.approx(data.std(), rel=0.01)


@pytest.mark.parametrize("options", [{}, {"repeats": 30}, {"exact": True}, {"compare": "ratio"}], ids=str)
def test_permutation_importance(options):
    """The model leans on its second column, which says nothing of the truth, so shuffling that costs nothing."""
    error = 1 / 3 + 1 / 3  # That of the model: from its second column, and from noise.
    truth = np.array([2 / 3, 0]) if "compare" not in options else np.array([1 + 2 / 3 / error, 1])
    explainer, held = method("permutation-importance", lambda x: x.sum(axis=1), **options), []
    for _ in range(200):
        x = uniform(150, 3)
        low, high = explainer.explain(x[:, :2], x[:, 0] + x[:, 2]).interval
        held.append((low[:, 0] <= truth) & (truth <= high[:, 0]))
    assert np.mean(held, axis=0).min() >= 0.925 and np.mean(held) <= 0.99


def test_a_recourse_summary_of_small_groups():
    x = pd.DataFrame({"a": np.r_[rng.normal(-4, 1, 1500), 3]})
    model = pellucid.adapt(lambda rows: rows["a"] > 0, returns="labels")
    result = method("recourse", model).fit(x).explain(x[:1500], target=True)
    summary = result.summary(by=np.arange(1500) // 4)
    truth = np.mean([row.distances[0] for row in result])
    assert_covers(np.abs(np.array(summary.groups["distance"]) - truth) <= summary.margins)


def test_the_lower_bound_of_an_anchors_precision():
    """The model keeps its answer on a known share of a rule's samples, which lies near the threshold."""
    x = pd.DataFrame(rng.random((3000, 1)).round(4), columns=["a"])
    model = pellucid.adapt(lambda rows: (rows["a"] * 10_000).round() % 25 > 0, returns="labels")
    held = []
    for seed in range(40):
        explainer = method("anchor-tabular", model, seed=seed, max_samples=3000).fit(x)
        row = x[model.labels(x)][seed : seed + 1]
        anchor = explainer.explain(row)[0]
        held.append(anchor.precision_lower <= model.labels(explainer.perturb(row, anchor, 20_000)).mean())
    assert np.mean(held) >= 0.95


@pytest.mark.parametrize(("rate", "images"), [(0.05, 40), (0.5, 40), (0.9, 200)])
def test_an_audits_flip_rate(rate, images):
    ends = np.array([confirmation.interval(rng.random(images) < rate, 0.95) for _ in range(500)])
    assert np.mean((ends[:, 0] <= rate) & (rate <= ends[:, 1])) >= 0.935


@pytest.mark.parametrize("freedom", [1, 2, 9, 100, 100_000])
def test_students_bound(freedom):
    assert intervals.student_t_bound(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-3)
