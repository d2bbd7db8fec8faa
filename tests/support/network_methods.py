"""A quick use of every method that takes a network, for tests of devices and modes."""

import numpy as np
import torch
from torch import nn

import pellucid
from pellucid_ig import faithfulness
from support.helpers import method

ROWS = np.random.default_rng(0).normal(size=(40, 4))
IMAGES = np.random.default_rng(0).random((40, 1, 8, 8), np.float32).astype(float)  # No GPU may be sent float64.
LABELS = np.arange(40) % 2
OPTIONS = {
    "anchor-image": {"segmenter_options": {"n_segments": 4}, "background": 0},
    "anchor-tabular": {"max_samples": 2000},
    "counterfactual-rl": {"max_steps": 20, "autoencoder": (nn.Identity(), nn.Identity())},
    "dive": {"epochs": 1, "count": 2, "steps": 4, "filters": 4},
    "progressive-exaggeration": {"epochs": 1, "filters": 2},
}
METHODS = [entry.name for entry in pellucid.registry.list() if entry.name not in ("tree-shap", "anchor-text")]
OTHER_USES = ["layer", "faithfulness", "audit", "walk"]
USES = [*METHODS, *OTHER_USES]


def takes_images(use):
    methods = "anchor-image", "concepts", "grad-cam", "dive", "progressive-exaggeration", "similarity"
    return use in (*methods, *OTHER_USES)


def network(use):
    """A classifier with layers that depend on the mode. Its classes meet in the middle of the data."""
    torch.manual_seed(0)
    data = IMAGES if takes_images(use) else ROWS
    first = [nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2)] if takes_images(use) else [nn.Linear(4, 72), nn.BatchNorm1d(72)]
    model = nn.Sequential(*first, nn.Tanh(), nn.Dropout(0.5), nn.Flatten(), nn.Linear(72, 2))
    with torch.no_grad():
        model[-1].weight *= 10
        model[-1].bias -= model.eval()(torch.tensor(data).float()).median(0).values
    return model.train()


def numbers(use, model):
    """The main numbers of one use's result."""
    adapter = pellucid.adapt(model, returns="logits")
    data = IMAGES if takes_images(use) else ROWS
    name = {"audit": "dive", "walk": "dive"}.get(use, use if use in METHODS else "integrated-gradients")
    options = {"layer": "2"} if use == "layer" else OPTIONS.get(name, {})
    explainer = method(name, adapter, progress=False, **options).fit(data, LABELS)
    if use == "audit":
        return [direction.flip_rate for direction in explainer.audit(data)]
    if use in ("walk", "progressive-exaggeration"):  # A walk has numbers even after so short a training.
        return explainer.walk(data[:1], probabilities=[0.4, 0.6]).probabilities
    rows = data if use == "concepts" else data[:2]
    result = explainer.explain(rows, *[LABELS[:2]] * (name == "permutation-importance"))
    if use == "faithfulness":
        return faithfulness(result, adapter).deletion_gain
    frame = result.to_frame().select_dtypes("number")
    assert len(frame) and np.all(getattr(result, "found", True))
    return frame.to_numpy(float)
