import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from torch import nn

import pellucid
from loans import BANK, LOANS, REFUSED, score
from pellucid import ModelError, NotFittedError, OptionError, registry
from pellucid_counterfactuals.search.gradient import categories
from support.helpers import Spy, drawn_texts, method

rng = np.random.default_rng(0)
DATA = rng.normal(size=(500, 4))
NAMES = ["counterfactual", "cem", "counterfactual-proto", "pertinent-positive"]


def linear(weights, bias=0.0, framework="function"):
    if framework == "function":
        return pellucid.adapt(lambda x: np.asarray(x) @ weights + bias, returns="logits")
    if framework == "torch":
        layer = nn.Linear(len(weights), 1)
        layer.weight.data, layer.bias.data = torch.tensor(np.float32([weights])), torch.tensor([float(bias)])
        return pellucid.adapt(layer, returns="logits")
    import keras

    model = keras.Sequential([keras.Input((len(weights),)), keras.layers.Dense(1, "sigmoid")])
    model.set_weights([np.array(weights)[:, None], np.array([bias])])
    return pellucid.adapt(model, returns="probabilities")


@given(st.integers(0, 10**6), st.sampled_from(["function", "torch"]), st.sampled_from([1e-3, 1, 1e3]))
def test_a_linear_model_without_data_is_within_two_percent_of_the_closed_form(seed, framework, unit):
    random = np.random.default_rng(seed)
    weights, rows = random.normal(size=6) / unit, random.normal(size=(4, 6)) * unit
    result = method("counterfactual", linear(weights, 0.0, framework), probability=0.7).explain(rows)
    optimum = (np.abs(rows @ weights) + np.log(0.7 / 0.3)) / np.abs(weights).max()
    assert_allclose([np.abs(row.instances - row.original).sum() for row in result], optimum, rtol=0.02)


@pytest.mark.parametrize("framework", ["function", "torch", "keras"])
def test_raw_columns_are_scaled_by_the_data_and_bounded_by_it(framework):
    """The cheapest column is used up to its bound, and then the next."""
    units = np.array([1e-2, 1, 1e3, 1])
    data, row = DATA * units, np.zeros((1, 4))
    reach, weights = data.max(axis=0), np.array([1, 0.5, 0.8, 0]) / data.std(axis=0)
    (found,) = method("counterfactual", linear(weights, -reach[0] * weights[0] - 1, framework)).fit(data).explain(row)
    assert_allclose(found.instances[0], [reach[0], 0, 1 / weights[2], 0], rtol=0.02)


def test_a_network_gets_its_columns_in_its_own_order():
    frame = pd.DataFrame(DATA, columns=list("abcd"))
    adapter = pellucid.adapt(linear([0, 0, 2.0, 0], -1.0, "torch"), feature_names=list("abcd"))
    (row,) = method("counterfactual", adapter).fit(frame[list("dbac")]).explain(0 * frame[list("cadb")][:1])
    assert_allclose(row.instances, [[0.5, 0, 0, 0]], atol=1e-3)
    assert all(parameter.grad is None for parameter in adapter.model.parameters())


def test_a_network_takes_a_frame_whose_columns_are_reversed():
    """pandas makes that a view with negative strides, which torch refuses."""
    frame = pd.DataFrame(DATA, columns=list("abcd"))
    explainer = method("counterfactual", linear([0, 0, 2.0, 0], -1.0, "torch")).fit(frame)
    (row,) = explainer.explain((0 * frame[:1])[list("dcba")])
    assert_allclose(row.instances, [[0, 0.5, 0, 0]], atol=1e-3)


def test_the_same_class_at_a_wanted_probability():
    (row,) = method("counterfactual", linear([1.0, 0, 0, 0])).explain(np.full((1, 4), 3.0), 1, probability=(0.6, 0.7))
    assert 0.69 < row.probabilities[0] <= 0.7


@pytest.mark.parametrize("name", NAMES)
def test_flat_models_are_sent_to_recourse_at_once(name):
    forest = RandomForestClassifier(20, random_state=0).fit(DATA, DATA[:, 0] > 0.5)
    with pytest.raises(ModelError, match="recourse"):
        method(name, forest)
    result = (
        method(name, pellucid.adapt(forest.predict_proba, returns="probabilities"))
        .fit(DATA)
        .explain(DATA[DATA[:, 0] > 1][:1])
    )
    assert not result.found[0] and "Use recourse" in str(result) and result.info.rows < 100


def test_the_registry_says_so_too():
    forest = RandomForestClassifier(2).fit(DATA, DATA[:, 0] > 0)
    assert "Use recourse" in {entry.name: entry.reason for entry in registry.list(forest)}["cem"]


@pytest.mark.parametrize("name", NAMES)
def test_a_network_without_returns_is_told_what_to_pass(name):
    with pytest.raises(pellucid.PellucidError, match="returns='logits'"):
        method(name, nn.Linear(4, 2)).fit(DATA).explain(DATA[:1], 1)


def test_a_pertinent_negative_only_adds_and_keeps_its_margin():
    model, rows = linear([1.0, 0.6, -0.8, 0.1]), DATA[:30]
    result = method("cem", model, margin=0.2, only_add=True).fit(DATA).explain(rows)
    median = np.median(DATA, axis=0)
    for row in (row for row in result if row.found):
        assert (np.abs(row.instances - median) >= np.abs(row.original - median) - 0.01).all()
        assert row.probabilities[0] >= 0.6
    assert result.found.mean() > 0.9
    (row,) = method("cem", model, uninformative=0).explain(np.array([[-2, 0.1, 0, 0]]), frozen=[2, 3])
    assert row.instances[0, 0] == -2 and 0.5 < row.probabilities[0] < 0.501


def test_a_pertinent_negative_takes_away_only_where_it_must_and_says_so():
    data = np.linspace(0, 1, 101)[:, None] ** 4  # The median is 0.06, so a large value has no mirror image.
    model, rows = linear([100.0], -30.0), np.array([[0.9], [0.2]])
    falling, rising = method("cem", model).fit(data).explain(rows)
    assert falling.instances[0, 0] < 0.3 and "take something away" in falling.sentence()
    assert rising.instances[0, 0] > 0.3 and not rising.notes
    assert method("cem", model, only_add=True).fit(data).explain(rows).found.tolist() == [False, True]


def test_the_elastic_net_has_its_closed_form_optimum():
    """Each shift is (multiplier * weight - 1) / (2 * l2), which for these weights and a multiplier of 5 is 2 and 1."""
    explainer = method("cem", linear([1.0, 0.6, 0.1], -2.6), l2=1, uninformative=-1)
    assert_allclose(explainer.explain(np.zeros((1, 3)))[0].instances, [[2, 1, 0]], atol=0.03)


def test_an_autoencoder_keeps_the_answer_near_the_data():
    line = DATA[:, :1] + 0.02 * DATA[:, 1:3]
    projection = nn.Linear(2, 2, bias=False)
    nn.init.constant_(projection.weight, 0.5)

    def gap(**options):
        explainer = method("cem", linear([1.0, 0.8], -1.0), uninformative=-5, realism=20, **options).fit(line)
        return np.ptp(explainer.explain(np.zeros((1, 2)))[0].instances)

    assert gap() > 0.9 and gap(autoencoder=projection) < 0.3 and gap(autoencoder=True) < 0.3


def test_a_pertinent_positive_keeps_just_what_the_class_needs(tmp_path):
    rows = np.array([[2.0, 0.5, 0.5, 9], [0.6, 0.6, 0.1, 9], [0.1, 0.1, 0.1, 9]])
    result = method("pertinent-positive", linear([1.0, 1, 1, 0], -1.0), uninformative=0, margin=0).explain(rows)
    assert result.found.all() and result.kept.tolist() == [[1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0]]
    assert (result.instances == rows * result.kept).all() and result.predictions.tolist() == [1, 1, 0]
    result.save(tmp_path / "e")
    assert "x0 = 0.6 and x1 = 0.6" in str(pellucid.load(tmp_path / "e")) and "Nothing is needed" in str(result)
    with pytest.raises(NotFittedError, match="uninformative=0"):
        method("pertinent-positive", linear([1.0, 1, 1, 0])).explain(rows)


def test_by_default_a_pertinent_positive_leaves_the_model_nearly_as_sure():
    """The first value alone tips the model. The first three give 10.5 of the whole input's log-odds of 11."""
    rows = np.array([[6, 3, 2.5, 0.3, 0.2]])
    result = method("pertinent-positive", linear(np.ones(5), -1.0), uninformative=0).explain(rows)
    assert result.kept.tolist() == [[1, 1, 1, 0, 0]]


def test_a_pertinent_positive_stays_as_sure_against_all_classes_together():
    """The first value gives the lead over the runner-up. The second rules out eight more classes."""
    weights = np.array([[1.0, 0, 0], [0, 0, 0], *[[0, -5, 0]] * 8])
    model = pellucid.adapt(lambda x: x @ weights.T, returns="logits")
    result = method("pertinent-positive", model, uninformative=0).explain(np.array([[2.0, 1, 1]]))
    assert result.kept.tolist() == [[1, 1, 0]]
    assert result.probabilities[0] == pytest.approx(np.exp(2) / (np.exp(2) + 1 + 8 * np.exp(-5)))


def test_pertinent_positives_with_categories_and_constraints():
    rows = pd.concat([REFUSED, LOANS[score(LOANS) > 0][:12]], ignore_index=True)
    result = method("pertinent-positive", BANK, frozen=["town"]).fit(LOANS).explain(rows)
    assert result.found.all() and ((score(result.instances) > 0) == (score(rows) > 0)).all()
    assert (result.instances.dtypes == rows.dtypes).all() and (result.instances["town"] == rows["town"]).all()
    assert (result.instances == rows).to_numpy()[result.kept].all() and result.kept.sum(axis=1).mean() < 3
    assert (result.instances["grade"][~result.kept[:, 3]] == LOANS["grade"].mode()[0]).all()
    assert "income" in drawn_texts(result.plot())


def test_the_prototype_decides_between_equally_good_columns():
    data = np.vstack([0.1 * DATA[:, :2], [0, 3] + 0.1 * DATA[:, 2:], -0.3 * np.abs(DATA[:50, :2]) + [3, -3]])
    data[:, 0] *= data[:, 1].std() / data[:, 0].std()
    model = pellucid.adapt(lambda x: 1.02 * x[:, 0] + x[:, 1] - 2 - 9 * np.maximum(-x[:, 1] - 1, 0), returns="logits")
    changed = {n: method(n, model).fit(data).explain(np.zeros((1, 2)))[0].changes[0] for n in NAMES[::2]}
    assert [max(changes, key=lambda change: change.size).feature for changes in changed.values()] == ["x0", "x1"]


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_by_default_prototypes_lead_among_the_real_rows_of_the_target(load):
    X, y = load(return_X_y=True)
    model = LinearDiscriminantAnalysis().fit(X, y)
    real = X[model.predict(X) == 2] / X.std(axis=0)
    loneliest = np.sort(cdist(real, real))[:, 2].max()

    def are_among_real(**options):
        result = method("counterfactual-proto", model, **options).fit(X).explain(X[60:68], 2)
        return np.sort(cdist(np.vstack([row.instances for row in result]) / X.std(axis=0), real))[:, 1] <= loneliest

    assert are_among_real().all() and not are_among_real(trust=0).all()


def test_where_no_answer_is_like_the_real_rows_prototypes_say_so():
    explainer = method("counterfactual-proto", linear([1.0, 0, 0, 0]), frozen=[1]).fit(DATA)
    odd, usual = explainer.explain(np.array([[-1.0, 9, 0, 0], [-1.0, 0, 0, 0]]))
    assert odd.instances[0, 0] > 0 and "may be unlike them" in odd.sentence() and usual.found and not usual.notes


def test_the_fast_mode_needs_no_slope_and_few_predictions():
    forest = RandomForestClassifier(20, random_state=0).fit(DATA, DATA[:, 0] + DATA[:, 1] > 0.5)
    result = method("counterfactual-proto", forest, prediction_term=False, stability=0).fit(DATA).explain(DATA[:20])
    assert result.found.all() and result.info.rows < 20 * 600
    assert (forest.predict(np.vstack([row.instances for row in result])) != forest.predict(DATA[:20])).all()


@pytest.mark.parametrize("copies", [1, 5])  # A wide table is searched without k-d trees.
def test_the_trust_filter_takes_answers_into_the_other_class(copies):
    data = np.tile(DATA, copies)
    model, row = linear(np.tile([1.0, 0, 0, 0], copies)), np.tile([[-1.0, 0, 0, 0]], copies)
    (found,) = method("counterfactual-proto", model, trust=1.5, relations=False).fit(data).explain(row)
    scaled = np.linalg.norm((data - found.instances) / data.std(axis=0), axis=1)
    assert np.sort(scaled[DATA[:, 0] < 0])[1] >= 1.499 * np.sort(scaled[DATA[:, 0] > 0])[1]


def test_category_distances_have_their_closed_forms():
    codes, context = (
        np.repeat([0.0, 1, 2], 10_000),
        np.r_[[0] * 9000, [1] * 1000, [0] * 9000, [1] * 1000, [0] * 2000, [1] * 8000],
    )
    p, q = np.array([0.9, 0.1]), np.array([0.2, 0.8])
    assert_allclose(categories.abdm(codes, 3, [context])[0], [0, 0, ((p - q) * np.log(p / q)).sum()], atol=2e-3)
    assert_allclose(categories.mvdm(codes, 3, context)[0], [0, 0, 1.4], atol=1e-3)


@pytest.mark.parametrize("distance", ["abdm", "mvdm", 0.5])
def test_prototypes_move_to_the_nearer_category(distance):
    job = rng.choice(["clerk", "manager", "astronaut"], 900)
    frame = pd.DataFrame({"job": job, "pay": rng.normal(size=900) + (job == "manager") + 9 * (job == "astronaut")})
    model = pellucid.adapt(
        lambda f: f["job"].map({"clerk": -1, "manager": 0.5, "astronaut": 1}) + f["pay"], returns="logits"
    )
    explainer = method("counterfactual-proto", model, category_distance=distance, frozen="pay", stability=0).fit(frame)
    assert explainer.explain(pd.DataFrame({"job": ["clerk"], "pay": [0.0]}))[0].instances["job"][0] == "manager"


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    fitted = LogisticRegression(max_iter=300).fit(X / 16, y)
    layer = nn.Linear(64, 10)
    layer.weight.data, layer.bias.data = (torch.tensor(weight).float() for weight in (fitted.coef_, fitted.intercept_))
    return pellucid.adapt(nn.Sequential(nn.Flatten(), layer), returns="logits"), np.float32(X / 16).reshape(-1, 1, 8, 8)


@pytest.mark.parametrize("name", [*NAMES[:3], "counterfactual-rl"])
def test_images(name, digits):
    adapter, images = digits
    result = (
        method(name, adapter, **{"max_steps": 1000} if name.endswith("rl") else {}).fit(images).explain(images[:6], 8)
    )
    answers = np.concatenate([row.instances for row in result])
    assert result.found.sum() >= 5 and (adapter.labels(answers) == 8).all() and "change" in drawn_texts(result.plot())
    assert answers.dtype == "float32" and answers.shape[1:] == (1, 8, 8) and 0 <= answers.min() <= answers.max() <= 1


def test_pertinent_positives_of_whole_number_images_and_a_black_box(digits):
    images = (digits[1][:3, 0] * 255).astype("uint8")
    adapter = pellucid.adapt(lambda x: digits[0].predict(x / 255), returns="logits")
    result = method("pertinent-positive", adapter, uninformative=0, margin=0).explain(images)
    assert result.instances.dtype == "uint8" and (result.instances == images * result.kept).all()
    assert (
        adapter.labels(result.instances).tolist() == [0, 1, 2]
        and result.kept.mean() < 0.1
        and drawn_texts(result.plot())
    )
    with pytest.raises(OptionError, match="no columns"):
        method("counterfactual", adapter, frozen=[0]).explain(images)


def test_no_call_of_the_model_grows_with_the_rows():
    def largest(rows):
        spy = Spy(lambda x: x[:, 0])
        method("counterfactual", pellucid.adapt(spy, returns="logits")).explain(np.resize(DATA[:128], (rows, 4)))
        return max(map(len, spy.batches))

    assert largest(128) == largest(1024)


@pytest.mark.parametrize("name", NAMES[:3])
def test_answers_survive_the_rounding_of_a_steep_network_on_large_raw_values(name):
    weights, data = np.array([900.0, -700, 300, 500]), 5 + DATA / 20
    adapter = linear(weights, -5 * weights.sum(), "torch")
    result = method(name, adapter).fit(data).explain(data[:60])
    assert result.found.mean() > 0.9 and "confirm" not in str([row.reason for row in result])
    assert all(adapter.labels(row.instances) != row.original_prediction for row in result if row.found)
    assert all((row.instances @ weights > 5 * weights.sum()) == row.target for row in result if row.found)
