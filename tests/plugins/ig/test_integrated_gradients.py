from concurrent.futures import ThreadPoolExecutor

import attrs
import keras
import numpy as np
import pandas as pd
import pytest
import torch
from captum import attr as captum
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import pellucid
from pellucid import DataError, ModelError, OptionError, adapt
from pellucid_ig.integration.quadrature import RULES
from support.helpers import drawn_texts, method, python
from support.networks import Function, keras_twin, perceptron

X = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
NETWORK = perceptron(4, 6, 5, 3)
LOGITS = adapt(NETWORK, returns="logits")
PEER_RULES = {"gauss-legendre": "gausslegendre"} | {rule: rule.replace("-", "_") for rule in RULES if "riemann" in rule}


def ig(model, **options):
    return method("integrated-gradients", Function(model) if type(model) is type(ig) else model, **options)


@pytest.mark.parametrize("steps", [2, 5, 50, None])
@pytest.mark.parametrize("rule", RULES)
def test_a_linear_model_is_exact_under_every_rule(rule, steps):
    result = ig(lambda x: 2 * x[:, 0] - 3 * x[:, 1], rule=rule, steps=steps).explain(np.array([[3.0, 2]]), [1, 1])
    assert_allclose(result.values[0, :, 0], [4, -3], atol=1e-12)
    assert (result.base_values, result.predictions, result.converged) == (-1, 0, True)


rows = arrays(np.float64, (4, 3), elements=st.floats(-10, 10))


@given(x=rows, baseline=rows, steps=st.none() | st.integers(2, 16))
def test_a_sum_of_cubes_credits_each_feature_with_its_own_term(x, baseline, steps):
    result = ig(lambda x: (x**3).sum(1), steps=steps).explain(x, baseline)
    assert_allclose(result.values[..., 0], x**3 - baseline**3, atol=1e-9)
    assert_allclose(result.residual, 0, atol=1e-9)


def test_the_trapezoid_has_its_closed_form():
    result = ig(lambda x: x**3, rule="trapezoid", steps=5).explain(np.ones((1, 1)))
    assert_allclose(result.values, 1 + 0.25**2 / 2)
    assert not result.converged[0]


def test_integers_are_not_truncated_and_the_model_gets_its_own_dtype():
    model = nn.Linear(2, 1, bias=False)
    nn.init.ones_(model.weight)
    assert_allclose(ig(model).explain(np.array([[3, 4]]), 0.25).values.ravel(), [2.75, 3.75], rtol=1e-6)


@pytest.mark.parametrize("layer", [None, ("2", "input"), ("2", "output")])
@pytest.mark.parametrize("rule", PEER_RULES)
def test_torch_and_keras_agree_with_captum(rule, layer):
    arguments = {"baselines": 0.5, "target": [0, 2, 1], "n_steps": 7, "method": PEER_RULES[rule]}
    if layer is None:
        options, theirs = {}, captum.IntegratedGradients(NETWORK).attribute(torch.tensor(X), **arguments)
    else:
        options = {"layer": layer[0], "side": layer[1]}
        peer = captum.LayerIntegratedGradients(NETWORK, NETWORK[2])
        theirs = peer.attribute(torch.tensor(X), attribute_to_layer_input=layer[1] == "input", **arguments)
    twin = keras_twin(NETWORK)
    for model, batch_size in [(NETWORK, 1), (NETWORK, 5), (NETWORK, 1000), (twin, 5)]:
        ours = ig(adapt(model, batch_size=batch_size), rule=rule, steps=7, **options).explain(X, 0.5, [0, 2, 1])
        assert_allclose(ours.values[..., 0], theirs.detach(), atol=1e-6)


def test_errors_that_cancel_are_refined_too():
    # At 31 steps the two errors are large, and by symmetry they cancel in the sum.
    def model(x):
        return torch.sigmoid(150 * (x[:, 0] - 0.3)) - torch.sigmoid(150 * (x[:, 1] - 0.7))

    coarse, adapted = (ig(model, rule="fejer", steps=steps).explain(np.ones((1, 2))) for steps in (31, None))
    assert abs(coarse.residual) < 1e-9 and abs(coarse.values[0, 0] - 1) > 0.1
    assert_allclose(adapted.values.ravel(), [1, -1], atol=0.005)


def test_each_row_gets_the_steps_it_needs_and_a_failure_is_marked():
    def model(x):
        return torch.tanh(x[:, 0] - 1 / 3 * x[:, 1]) + (x[:, 2] > 0.5)

    result = ig(model).explain(
        np.array([[1.0, 1, 0], [100, 300, 0], [1, 1, 1]]), np.array([[0, 0, 0], [-100, 0, 0], [0, 0, 0]])
    )
    steps = result.info["steps"]
    assert steps[0] == 31 < steps[1] < steps[2] == 2047
    assert result.converged.tolist() == [True, True, False]
    assert_allclose(result.residual[2], 1)
    assert "1 did not converge" in str(result) and any("not converged" in text for text in drawn_texts(result.plot()))


def test_a_set_of_baselines_is_averaged():
    starts = np.random.default_rng(1).normal(size=(3, 4))
    each = [ig(LOGITS).explain(X, start) for start in starts]
    mean = ig(adapt(LOGITS, batch_size=40)).explain(X, baselines=starts)
    assert_allclose(mean.values, np.mean([result.values for result in each], axis=0), atol=1e-6)
    assert_allclose(mean.base_values, np.mean([result.base_values for result in each], axis=0), atol=1e-6)


def test_the_target_is_a_label_and_by_default_the_predicted_one():
    adapter = adapt(NETWORK, returns="logits", classes=[2, 0, 1])
    result = ig(adapter).explain(X)
    assert (result.space, result.targets.tolist()) == ("logit", adapter.labels(X).tolist())
    assert_allclose(result.predictions[:, 0], adapter.predict(X).max(axis=1))
    assert_allclose(ig(adapter).explain(X, target=0).predictions[:, 0], adapter.predict(X)[:, 1])
    named = adapt(NETWORK, output_names=["a", "b", "c"])
    assert_array_equal(ig(named).explain(X, target="b").values, ig(named).explain(X, target=1).values)


def test_the_first_of_two_classes_with_one_output():
    adapter = adapt(Function(lambda x: x.sum(1).sigmoid()), returns="probabilities")
    result = ig(adapter).explain(-np.ones((1, 2)))
    assert result.targets == 0 and result.base_values == 0.5
    assert_allclose(result.values, (1 / (1 + np.exp(-2)) - 0.5) / 2)


def test_columns_and_baselines_are_matched_by_name():
    adapter = adapt(Function(lambda x: x[:, 0] + 10 * x[:, 1] + 100 * x[:, 2]), feature_names=["a", "b", "c"])
    frame = pd.DataFrame({"b": [2], "note": "x", "c": [3], "a": [1]})
    start = {"c": 1, "a": 0, "b": 1}
    for baseline in (start, pd.Series(start), pd.DataFrame([start]), [1, 1, 0]):
        result = ig(adapter).explain(frame, baseline)
        assert result.feature_names == ("b", "c", "a")
        assert_allclose(result.values.ravel(), [10, 200, 1])
    assert "b = 2" in drawn_texts(result.plot())
    assert result.to_shap().values.shape == (1, 3)
    fitted = ig(adapter.model).fit(frame[["a", "b", "c"]])
    assert_allclose(fitted.explain(frame, start).values.ravel(), [10, 200, 1])


def two_inputs(framework):
    if framework == "torch":
        return Function(lambda a, b, mask: (a**2 * mask).sum(1))
    a, b, mask = keras.Input((4,), name="a"), keras.Input((2, 2), name="b"), keras.Input((4,), name="mask")
    return keras.Model(
        [a, b, mask], keras.layers.Lambda(lambda x: keras.ops.sum(x[0] ** 2 * x[2], axis=1))([a, b, mask])
    )


@pytest.mark.parametrize("framework", ["torch", "keras"])
def test_several_inputs_one_of_them_ignored_and_a_fixed_mask(framework):
    explainer, other, mask = ig(two_inputs(framework)), np.ones((3, 2, 2)), np.tile([1, 0, 1, 1], (3, 1))
    by_place = explainer.explain((X, other), (0.5, 2), extra=(mask,))
    by_name = explainer.explain({"b": other, "a": X, "mask": mask}, {"a": 0.5, "b": 2})
    for result, (first, second) in ((by_place, (0, 1)), (by_name, "ab")):
        assert_allclose(result.parts[first][..., 0], (X**2 - 0.25) * mask, atol=1e-5)
        assert_array_equal(result.parts[second], np.zeros((3, 2, 2, 1)))


def test_what_bypasses_a_layer_shows_in_the_residual():
    model = Function(lambda x: model.inner(x)[:, 0] + x[:, 1])
    model.inner = nn.Tanh()
    result = ig(model, layer=model.inner).explain(X)
    assert_allclose(result.residual[:, 0], X[:, 1], atol=1e-5)
    assert not result.converged.any() and (result.info["steps"] == 31).all()


def test_the_model_is_as_before_even_after_an_error_or_threads():
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.lstm, self.drop = nn.Linear(1, 2), nn.LSTM(2, 3, batch_first=True), nn.Dropout()
            self.broken = False

        def forward(self, x):
            hidden = self.lstm(self.first(x[..., None]).relu_())[0]
            return self.drop(hidden).sum((1, 2)) if not (self.broken and hidden.requires_grad) else 1 / 0

    model = Recurrent()
    weights = nn.utils.parameters_to_vector(model.parameters())
    explainers = [ig(model, layer=layer) for layer in ("first", "lstm", None)]
    expected = [explainer.explain(X) for explainer in explainers]
    with ThreadPoolExecutor(3) as pool:
        for result, alone in zip(pool.map(lambda e: e.explain(X), explainers * 3), expected * 3, strict=True):
            assert_allclose(result.values, alone.values, atol=1e-6)
            assert result.converged.all()
    model.broken = True
    with pytest.raises(ModelError, match="ZeroDivisionError"):
        explainers[0].explain(X)
    assert all(m.training and not m._forward_hooks and not m._forward_pre_hooks for m in model.modules())
    assert all(parameter.grad is None for parameter in model.parameters())
    assert torch.equal(nn.utils.parameters_to_vector(model.parameters()), weights)


def test_rows_do_not_depend_on_batch_or_workers_and_an_explainer_is_saved(tmp_path):
    explainer = ig(adapt(LOGITS, batch_size=16), layer=NETWORK[1])
    together = explainer.explain(X)
    assert_allclose(explainer.explain(X[1:2]).values, together.values[1:2], atol=1e-6)
    explainer.save(tmp_path / "ig.pellucid")
    assert_allclose(
        pellucid.load(tmp_path / "ig.pellucid", explainer.adapter, n_jobs=2).explain(X).values,
        together.values,
        atol=1e-6,
    )


def test_images_keep_their_layout_and_are_drawn(tmp_path):
    images = np.random.default_rng(0).random((2, 60, 70, 3))
    result = ig(lambda x: (x**2).sum((1, 2, 3))).explain(images)
    assert_allclose(result.values[..., 0], images**2)
    result.save(tmp_path / "result.pellucid")
    assert [len(ax.images) for ax in pellucid.load(tmp_path / "result.pellucid").plot().axes] == [1, 2, 1, 2]


def test_a_strangers_adapter_needs_only_its_gradient():
    @attrs.frozen(eq=False, repr=False)
    class Squares(pellucid.NetworkAdapter):
        def call(self, batch):
            return (batch**2).sum(axis=1)

        def pull_back(self, batch, cotangent):
            return 2 * batch * cotangent

    assert_allclose(ig(Squares(None)).explain(X).values[..., 0], X**2, rtol=1e-6)


def test_keras_needs_no_torch():
    code = """
        import sys, keras, numpy as np, pellucid
        from pellucid.registry import get
        adapter = pellucid.adapt(keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)]), returns="logits")
        print(get("integrated-gradients")(adapter).explain(np.eye(2)).converged.all())
        print(get("similarity")(adapter).fit(np.eye(2), [0, 1]).explain(np.eye(2), [0, 1]).indices[1, 0])
        print("torch" in sys.modules)
    """
    assert python(code).split() == ["True", "1", "False"]


def unused_layer():
    model = Function(lambda x: x.sum(1))
    model.spare = nn.Tanh()
    return model


@pytest.mark.parametrize(
    ("model", "options", "arguments", "error", "cause"),
    [
        (LOGITS, {"layer": "9"}, {}, OptionError, "no layer '9'"),
        (LOGITS, {"layer": nn.Tanh()}, {}, OptionError, "not a layer of the model"),
        (unused_layer(), {"layer": "spare"}, {}, ModelError, "never runs"),
        (LOGITS, {}, {"baseline": np.zeros((2, 4))}, DataError, r"shape \(2, 4\).*baselines"),
        (LOGITS, {}, {"baseline": np.nan}, DataError, "finite"),
        (LOGITS, {}, {"target": 3}, OptionError, "3 is not a class"),
        (NETWORK, {}, {"target": 3}, OptionError, r"shape \(3, 3\), and has no output 3"),
        (NETWORK, {}, {}, OptionError, "Choose an output"),
        (lambda x: x.sum() * torch.ones(len(x), 4, 4, 3), {}, {"target": 0}, ModelError, r"shape \(3, 4, 4, 3\)"),
        (lambda x: (0 * x).sqrt().sum(1), {}, {}, ModelError, "gradient is NaN"),
        (adapt(sum), {}, {}, ModelError, "needs gradients"),
    ],
)
def test_bad_input_is_refused(model, options, arguments, error, cause):
    with pytest.raises(error, match=cause):
        ig(model, **options).explain(X, **arguments)


@pytest.mark.parametrize(("tolerance", "least", "most"), [(0.005, 0, 20), (0.05, 30, 40), (0.5, 40, 40)])
def test_half_precision_is_no_excuse_and_inference_mode_no_obstacle(tolerance, least, most):
    """The outputs have two or three digits, so most rows can meet only a wide tolerance."""
    model, rows = (
        nn.Sequential(perceptron(4, 6, 3), nn.Softmax(1)).bfloat16(),
        np.random.default_rng(0).normal(size=(40, 4)),
    )
    with torch.inference_mode():
        result = ig(adapt(model, returns="probabilities"), tolerance=tolerance).explain(rows)
    adds_up = np.abs(result.residual) <= tolerance * np.abs(result.predictions - result.base_values)
    assert_array_equal(result.converged, adds_up[:, 0])
    assert least <= result.converged.sum() <= most
    truth = captum.IntegratedGradients(model.double()).attribute(torch.tensor(rows), target=result.targets.tolist())
    assert_allclose(result.values[..., 0], truth.detach(), atol=0.02 * truth.abs().max().item())


def test_a_colour_as_baseline_and_a_keras_input_for_each_column():
    colour = np.arange(3.0).reshape(3, 1, 1)
    assert_allclose(
        ig(lambda x: x.sum((1, 2, 3))).explain(np.ones((1, 3, 5, 5)), colour).values[0, :, 0, 0, 0],
        [1, 0, -1],
        atol=1e-12,
    )
    inputs = {name: keras.Input((1,), name=name) for name in "ab"}
    explainer, frame = (
        ig(keras.Model(inputs, inputs["a"] + 10 * inputs["b"])),
        pd.DataFrame({"b": [1.0, 3], "a": [0.0, 2]}),
    )
    for result in (explainer.explain(frame, frame.mean()), explainer.explain(frame, baselines=frame)):
        assert result.feature_names == ("b", "a")
        assert_allclose(result.values[..., 0], [[-10, -1], [10, 1]], atol=1e-5)


def steep_stretches(end, places, columns, steps):
    """Two columns each move the output by 1, in opposite ways and within a few units of a path from 0 to `end`."""

    def model(x):
        up, down = (torch.sigmoid(2 * (x[:, column] - place)) for column, place in zip(columns, places, strict=True))
        return up - down + x[:, 5] / end

    truth = np.zeros(12)
    truth[[*columns, 5]] = 1, -1, 1
    result = ig(model, steps=steps).explain(np.full((1, 12), float(end)))
    return result, np.abs(result.values[0, :, 0] - truth).max()


pairs_of_columns = pytest.mark.parametrize("columns", [(0, 1), (2, 6), (3, 11)])


@pairs_of_columns
@pytest.mark.parametrize(
    ("end", "places", "steps"),
    [
        (300, (140, 170), None),
        (1000, (30, 60), None),
        (1000, (30, 60), 1024),
        (3000, (30, 60), None),  # The first points miss both stretches, here and in the next case.
        (3000, (2940, 2970), None),
    ],
)
def test_steep_stretches_that_cancel_converge_to_the_truth_where_the_steps_suffice(end, places, steps, columns):
    result, error = steep_stretches(end, places, columns, steps)
    assert result.converged[0] and error < 1e-3


@pairs_of_columns
@pytest.mark.parametrize(
    ("places", "steps", "adds_up"),
    [
        ((30, 60), 32, True),
        ((25_400, 25_430), 32, True),
        ((25_400, 25_430), None, True),
        ((49_940, 49_970), 32, True),
        ((30, 60), None, False),
        ((49_940, 49_970), None, False),
    ],
)
def test_steep_stretches_that_the_steps_miss_are_not_converged_even_if_they_add_up(places, steps, adds_up, columns):
    result, error = steep_stretches(50_000, places, columns, steps)
    assert error > 0.1 and (abs(result.residual[0, 0]) < 1e-3) == adds_up
    assert not result.converged[0]


@pytest.mark.parametrize("baselines", [None, np.random.default_rng(1).normal(size=(3, 20))])
def test_a_converged_row_leaves_no_more_than_the_tolerance_of_its_change(baselines):
    model, rows = perceptron(20, 30, 30, 1, activation=torch.nn.ReLU), np.random.default_rng(0).normal(size=(60, 20))
    result = method("integrated-gradients", model, tolerance=0.05).explain(5 * rows, baselines=baselines)
    shares = np.abs(result.residual / (result.predictions - result.base_values))[:, 0]
    assert result.converged.mean() > 0.9 and shares[result.converged].max() <= 0.0501


@pytest.mark.parametrize(
    ("flatten", "reorders"),
    [
        (lambda x: x.flatten(1), True),
        (lambda x: x.view(len(x), -1), False),  # This fails with the channels last.
        (lambda x: x.as_strided((len(x), 64), (64, 1)), False),  # And this gives other numbers.
    ],
)
def test_channels_go_last_in_memory_only_where_that_changes_nothing(flatten, reorders):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), Function(flatten), nn.Linear(64, 2))
    seen = []
    network[0].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].is_contiguous()))
    images = torch.rand(2, 3, 6, 6)
    result = ig(adapt(network, returns="logits"), steps=8).explain(images, target=1)
    assert seen[-1] != reorders
    peer = captum.IntegratedGradients(network).attribute(images, target=1, n_steps=8)
    assert_allclose(result.values[..., 0], peer.detach(), atol=1e-6)
