import keras
import numpy as np
import pytest
import torch
import transformers
from captum.attr import LayerAttribution, LayerGradCam
from numpy.testing import assert_allclose
from torch import nn

import pellucid
from pellucid import ModelError
from pellucid_ig import faithfulness
from support.helpers import drawn_texts, method
from support.networks import Function

rng = np.random.default_rng(0)
IMAGES = rng.random((3, 3, 20, 28), dtype="float32")


def convolutional():
    shared = nn.ReLU(inplace=True)
    stages = nn.Conv2d(3, 4, 3, 2), shared, nn.Conv2d(4, 6, 3, 2), nn.Tanh()
    return nn.Sequential(*stages, shared, nn.Flatten(), nn.Linear(144, 3))


def test_it_finds_the_last_spatial_layer_that_runs_once_and_agrees_with_captum():
    network = convolutional()
    network[1].inplace = False  # Captum would read the overwritten values.
    result = method("grad-cam", pellucid.adapt(network, returns="logits")).explain(IMAGES, [2, 0, 1])
    cells = LayerGradCam(network, network[3]).attribute(torch.tensor(IMAGES), [2, 0, 1], relu_attributions=True)
    assert result.info["layer"] == "3"
    assert result.values.shape == (3, 20, 28, 1)
    assert_allclose(
        result.values[..., 0], LayerAttribution.interpolate(cells, (20, 28), "bilinear")[:, 0].detach(), atol=1e-6
    )
    assert "does not add up" in str(result)
    assert np.isnan(result.residual).all()


def test_hires_cam_adds_up_to_a_linear_heads_logit_and_keras_gives_the_same():
    network = nn.Sequential(
        nn.Conv2d(3, 4, 3, 2), nn.Tanh(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(4, 3, False)
    )
    stages = keras.layers.Conv2D(4, 3, 2, activation="tanh"), keras.layers.GlobalMaxPool2D()
    twin = keras.Sequential([keras.Input((20, 28, 3)), *stages, keras.layers.Dense(3, "softmax", use_bias=False)])
    kernel, bias, head = (weight.detach().numpy() for weight in network.parameters())
    twin.set_weights([kernel.transpose(2, 3, 1, 0), bias, head.T])
    options = {"kind": "hires-cam", "relu": False}
    result = method("grad-cam", pellucid.adapt(network, returns="logits"), **options).explain(IMAGES)
    assert_allclose(result.info["cells"].sum(axis=(1, 2)), result.predictions[:, 0], atol=1e-6)
    of_twin = method("grad-cam", pellucid.adapt(twin, returns="probabilities"), **options).explain(
        np.moveaxis(IMAGES, 1, 3)
    )
    assert_allclose(of_twin.values, result.values, atol=1e-5)
    assert_allclose(of_twin.info["deletion_gain"], result.info["deletion_gain"], atol=1e-3)


def test_a_vision_transformer_is_read_where_its_patches_still_count():
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 8}
    model = transformers.ViTForImageClassification(transformers.ViTConfig(image_size=(20, 28), patch_size=4, **sizes))
    result = method("grad-cam", pellucid.adapt(model, returns="logits"), relu=False).explain(IMAGES)
    assert result.info["layer"].endswith("1.layernorm_before")
    assert result.info["cells"].shape == (3, 5, 7)
    assert result.info["cells"].all()


def mark_detector():
    """Its second class is for a pure red patch."""
    redness = nn.Conv2d(3, 1, 4, 4)
    redness.weight.data = torch.tensor([1.0, -1, -1]).view(1, 3, 1, 1).repeat(1, 1, 4, 4)
    redness.bias.data[:] = -8
    head = Function(lambda found: torch.stack([found.sum((1, 2, 3)) * 0 + 3, found.sum((1, 2, 3))], dim=1))
    return pellucid.adapt(nn.Sequential(redness, nn.ReLU(), head), returns="logits")


@pytest.mark.parametrize("name", ["grad-cam", "integrated-gradients", "shap", "kernel-shap", "anchor-image"])
def test_each_method_ranks_a_planted_mark_first(name):
    image = (0.4 + rng.random((1, 3, 32, 32)) / 10).astype("float32")
    mark = np.zeros((32, 32), bool)
    mark[8:16, 20:28] = True
    image[0, :, mark] = 1, 0, 0
    result = method(name, mark_detector()).explain(image)
    assert drawn_texts(result.plot())
    if name == "anchor-image":
        assert result[0].mask[mark].any() and result[0].mask.mean() < 0.2
        return
    assert mark.flat[result.pixel_values().argmax()]
    assert faithfulness(result, mark_detector(), baseline=0.45).deletion_gain[0] > 0


def test_the_deletion_test_passes_a_true_map_and_not_an_empty_one():
    image = np.full((2, 3, 32, 32), 0.4, "float32")
    image[0, :, 8:12, 20:24] = np.reshape([1, 0, 0], (3, 1, 1))
    result = method("grad-cam", mark_detector()).explain(image, 1)
    assert result.info["deletion_gain"][0] > 0.1
    assert result.info["deletion_gain"][1] == 0
    assert str(result).count("NO BETTER THAN CHANCE") == 1


@pytest.mark.parametrize("seed", range(4))
def test_an_empty_map_fails_its_test_although_the_first_pixels_matter(seed):
    network = nn.Sequential(nn.Conv2d(1, 1, 1, bias=False), nn.ReLU(), nn.Flatten(), nn.Linear(256, 1, bias=False))
    network[0].weight.data[:] = 1
    network[3].weight.data[:] = torch.tensor([0.05, 0, -0.05, -0.05]).repeat_interleave(64)
    image = np.zeros((1, 1, 16, 16), "float32")
    image[..., :4, :] = 1
    result = method("grad-cam", pellucid.adapt(network, returns="logits"), seed=seed).explain(image)
    assert not result.values.any() and not result.converged.any()
    assert "the map is empty" in drawn_texts(result.plot()) and "hires-cam" in str(result)


def test_each_images_deletion_test_is_the_same_alone_as_in_a_batch():
    images = np.full((3, 3, 32, 32), 0.4, "float32")
    for number, image in enumerate(images):
        image[:, 8 * number : 10 * number + 4, 20:24] = np.reshape([1, 0, 0], (3, 1, 1))
    explainer = method("grad-cam", mark_detector())
    targets = [1, 0, 1]
    alone = [explainer.explain(image[None], target) for image, target in zip(images, targets, strict=True)]
    gains = explainer.explain(images, targets).info["deletion_gain"]
    assert_allclose(gains, [result.info["deletion_gain"][0] for result in alone], atol=1e-6)
    assert len(set(gains)) == 3


def test_a_network_or_layer_that_is_not_spatial_is_refused():
    flat = pellucid.adapt(nn.Sequential(nn.Flatten(), nn.Linear(1680, 2)), returns="logits")
    with pytest.raises(ModelError, match="no spatial layer"):
        method("grad-cam", flat).explain(IMAGES)
    with pytest.raises(ModelError, match="'1' is not spatial"):
        method("grad-cam", flat, layer="1").explain(IMAGES)


def test_a_second_input_is_passed_on_and_a_poor_map_says_so():
    class WithOffset(nn.Module):
        def __init__(self):
            super().__init__()
            self.network = convolutional()

        def forward(self, images, offsets):
            return self.network(images) + offsets

    model = WithOffset()
    offsets = np.zeros((3, model.network(torch.tensor(IMAGES)).shape[1]), "float32")
    offsets[:, 0] = -50
    result = method("grad-cam", pellucid.adapt(model, returns="logits")).explain((IMAGES, offsets), target=0)
    assert not result.converged.any() and any("no better than chance" in text for text in drawn_texts(result.plot()))
    assert_allclose(result.to_shap().values.sum(axis=-1), result.values[..., 0])
