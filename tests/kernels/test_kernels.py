import importlib.util
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

import pellucid
from pellucid.data import ImageLayout
from pellucid.toolkit.kernels import Kernel
from pellucid_dive.generator.latent_space import LatentSpace, Pixels
from pellucid_dive.images.classifier import Classifier as PixelClassifier
from pellucid_dive.search import descent, step_loops
from support import planted
from support.helpers import method, pytest_apart, python

needs_triton = pytest.mark.skipif(
    importlib.util.find_spec("triton") is None and not os.environ.get("CI"), reason="Triton is not installed"
)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
IMAGES = np.random.default_rng(0).normal(size=(6, 8, 8)).astype(np.float32)


@needs_triton
@pytest.mark.parametrize("file", ["kernel_cases.py", "kernel_compiling.py"])
def test_in_a_process_of_its_own(file):
    interpret = file == "kernel_cases.py" and not torch.cuda.is_available()
    pytest_apart(Path(__file__).with_name(file), TRITON_INTERPRET=str(int(interpret)))


@needs_triton
@pytest.mark.parametrize(
    ("path", "chosen"), [("torch:tanh", "triton"), ("torch:sin", "torch"), ("absent:kernel", "torch")]
)
def test_a_kernel_is_used_only_if_it_first_agrees_with_its_twin(path, chosen, monkeypatch, recwarn):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    kernel, x = Kernel(lambda x: x.tanh(), path, lambda device: [torch.arange(4.0).requires_grad_()]), torch.ones(2)
    assert torch.equal(kernel(x), x.tanh()) and kernel.name_for(x) == chosen
    assert sum("failed its check" in str(warning.message) for warning in recwarn) == (chosen == "torch")


def test_both_plugins_work_without_triton():
    code = """
        import sys
        sys.modules["triton"] = None
        import numpy as np, pellucid, torch
        adapter = pellucid.adapt(torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 2)), returns="logits")
        images = np.random.default_rng(0).random((4, 8, 8))
        for name, options in {"dive": {"epochs": 1, "steps": 1}, "integrated-gradients": {}}.items():
            print(pellucid.registry.get(name)(adapter, **options).fit(images).explain(images).info["kernels"])
    """
    assert python(code, TRITON_INTERPRET="1").split() == ["torch", "torch"]


class Classifier(nn.Module):
    """Runs out of memory past `most` rows."""

    def __init__(self, most=np.inf):
        super().__init__()
        self.most, self.weights = most, nn.Parameter(torch.linspace(-1, 1, 64))

    def forward(self, x):
        if len(x) > self.most:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return x.flatten(1).tanh() @ self.weights


@pytest.fixture(scope="module")
def generator():
    return method("dive", pellucid.adapt(Classifier(), returns="logits"), epochs=5).fit(IMAGES).trained


def counterfactuals(model, generator, images=IMAGES):
    result = method("dive", pellucid.adapt(model, returns="logits"), generator=generator, count=2).explain(images)
    assert result.found.all()
    return result, np.concatenate([pellucid.data.as_array(row.instances) for row in result])


def test_stepping_as_on_a_gpu_gives_the_same_answers(generator, monkeypatch):
    expected = counterfactuals(Classifier(), generator)[1]
    monkeypatch.setattr(step_loops, "is_asynchronous", lambda tensor: True)
    assert_allclose(counterfactuals(Classifier(), generator)[1], expected, atol=0.01)


def test_a_step_never_reads_a_value_on_the_host(generator):
    # Tensors on the meta device have no values, so any wait for one raises.
    pixels = Pixels.of(ImageLayout.of(IMAGES.shape), (-3, 3), "meta")
    adapter = pellucid.adapt(Classifier().to("meta"), returns="logits")
    images, rows = torch.empty(2, 1, 8, 8, device="meta"), torch.empty(2, dtype=torch.int64, device="meta")
    scene = descent.SearchProblem.of(
        LatentSpace.of(generator, pixels), PixelClassifier(adapter, pixels, True), images, rows, residual=True
    )
    settings = method("dive", adapter)._settings()
    state = descent.Descent(scene, torch.empty(2, 1, 16, device="meta"), torch.empty(1, 16, device="meta"), settings)
    before = {name: id(value) for name, value in vars(state).items()}
    state.advance(rows, rows)
    assert {name: id(value) for name, value in vars(state).items()} == before


def test_running_out_of_memory_halves_the_batch(generator):
    assert_allclose(
        counterfactuals(Classifier(3), generator)[1], counterfactuals(Classifier(), generator)[1], atol=0.01
    )
    tight, roomy = (method("integrated-gradients", Classifier(most)).explain(IMAGES) for most in (3, np.inf))
    assert_allclose(tight.values, roomy.values, atol=1e-5)
    with pytest.raises(pellucid.ModelError, match="Not even one row fits"):
        method("integrated-gradients", Classifier(0)).explain(IMAGES)


def test_training_goes_on_in_smaller_parts(monkeypatch):
    def train():
        explainer = method("dive", pellucid.adapt(Classifier(), returns="logits"), epochs=2, beta=1).fit(IMAGES)
        return explainer.trained.history

    def tight(decoded, images):
        Classifier(2)(images)
        return roomy(decoded, images)

    from pellucid_dive.generator.perceptual import pixel_loss as roomy

    expected = train()
    monkeypatch.setattr("pellucid_dive.generator.perceptual.pixel_loss", tight)
    assert_allclose(train(), expected, rtol=1e-3)


@needs_gpu
def test_the_search_replays_as_a_graph_unless_the_classifier_waits(generator):
    class Waiting(Classifier):
        def forward(self, x):
            return super().forward(x) + 0 * x.sum().item()

    expected = counterfactuals(Classifier(), generator)[1]
    for model, graphed in ((Classifier(), True), (Waiting(), False)):
        result, answers = counterfactuals(model.cuda(), generator)
        assert result.info["cuda_graph"] is graphed
        assert_allclose(answers, expected, atol=0.05)


@needs_gpu
def test_an_audit_on_the_gpu_finds_what_it_finds_on_the_host():
    def first_direction(device):
        layer = nn.Linear(3 * planted.SIDE**2, 1)
        weights = torch.zeros(3, planted.SIDE, planted.SIDE)
        weights[planted.MARK_PLACE] = 2 * torch.tensor(planted.MARK - planted.MARK.mean())
        layer.load_state_dict({"weight": weights.view(1, -1), "bias": torch.tensor([-7.0])})
        model = pellucid.adapt(nn.Sequential(nn.Flatten(), layer).to(device), returns="logits")
        return method("dive", model).audit(planted.with_traits(planted.add_mark), {"red": planted.redness})[0]

    assert_allclose(first_direction("cuda").after, first_direction("cpu").after, atol=0.01)


@needs_gpu
def test_inputs_are_moved_to_the_models_device():
    expected = method("integrated-gradients", Classifier()).explain(torch.tensor(IMAGES).cuda()).values
    assert_allclose(
        method("integrated-gradients", Classifier().cuda()).explain(torch.tensor(IMAGES)).values, expected, atol=1e-4
    )


@pytest.mark.skipif(torch.cuda.is_available(), reason="with a GPU this is the whole benchmark")
def test_the_gpu_benchmark_can_be_rehearsed():
    from benchmarks.speed import gpu_kernels

    assert [row["ran"] for row in gpu_kernels.kernels(1e9)] == ["torch"] * 5
    assert len(list(gpu_kernels.whole_runs())) == 6
