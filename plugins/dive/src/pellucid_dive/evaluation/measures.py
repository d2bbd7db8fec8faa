"""The measures of the DiVE paper, and two controls that tell meaning from noise.

Each takes the result of `explain`. A classifier is an adapter, such as `pellucid.adapt(oracle, returns="logits")`;
an embedding is any model or function from images to vectors. All get images as the explained model does.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import ndimage

import pellucid
from pellucid import Counterfactuals, DataError, OptionError, options
from pellucid.data import as_array, batches
from pellucid.toolkit import format_list
from pellucid_dive.evaluation.pairs import Pairs


def validity(result: Counterfactuals) -> float:
    """The share of images with at least one valid counterfactual."""
    return float(result.found.mean())


def success(result: Counterfactuals, oracle: Any) -> float:
    """The non-trivial share: counterfactuals that flip the model while the oracle keeps its class for the image."""
    pairs = Pairs.of(result)
    before, after = pairs.labels(_same_classes(oracle, pairs))
    return float(np.mean((before == after) & ~pairs.reach(after)))


def twin_transfer(result: Counterfactuals, twin: Any) -> float:
    """The share of counterfactuals that also flip a twin, trained like the model from another seed.

    Images that the twin gives the target from the start are left out.
    """
    pairs = Pairs.of(result)
    before, after = pairs.labels(_same_classes(twin, pairs))
    can_flip = ~pairs.reach(before)
    return float(np.mean(pairs.reach(after)[can_flip])) if can_flip.any() else np.nan


def blur_survival(result: Counterfactuals, model: Any, sigma: float = 1.0) -> float:
    """The share of counterfactuals that keep their target class after a Gaussian blur of `sigma` pixels."""
    options.positive.verify("sigma", sigma)
    pairs = Pairs.of(result)
    layout = pairs.layout
    blurred = ndimage.gaussian_filter(layout.to_first(pairs.instances).astype(np.float32), sigma, axes=(2, 3))
    blurred = blurred if pairs.instances.dtype.kind == "f" else blurred.round()
    labels = _same_classes(model, pairs).labels(layout.from_first(blurred).astype(pairs.instances.dtype))
    return float(np.mean(pairs.reach(labels)))


def similarity(result: Counterfactuals, embedding: Any) -> float:
    """The mean cosine between a counterfactual's embedding and its original's."""
    return float(_cosines(result, embedding).mean())


def verification_accuracy(result: Counterfactuals, embedding: Any, threshold: float = 0.5) -> float:
    """The share of counterfactuals within this cosine distance of their original."""
    return float(np.mean(1 - _cosines(result, embedding) < threshold))


def latent_closeness(result: Counterfactuals, embedding: Any) -> float:
    """The share of counterfactuals that are closer to their original than any other image's counterfactual is."""
    pairs = Pairs.of(result)
    before, after = map(_unit_length, pairs.values(embedding))
    wins = []
    for part in batches.slices(len(after), max(1, 2**22 // len(after))):
        cosines = before[pairs.owners[part]] @ after.T
        rivals = np.where(pairs.owners[part, None] == pairs.owners, -np.inf, cosines).max(axis=1)
        wins.append(cosines[:, part].diagonal() > rivals)
    return float(np.concatenate(wins).mean())


def attributes_changed(result: Counterfactuals, attributes: Mapping[str, Any] | Sequence[Any]) -> float:
    """The mean number of attributes, each given by a classifier, whose label a counterfactual changes."""
    pairs = Pairs.of(result)
    classifiers = attributes.values() if isinstance(attributes, Mapping) else attributes
    return float(sum(np.not_equal(*pairs.labels(classifier)).mean() for classifier in classifiers))


def confounding(result: Counterfactuals, attribute: Any) -> dict[Any, dict[str, Any]]:
    """Table 1, for each target: the share whose attribute "changed", and the "shares" of the attribute's labels."""
    pairs = Pairs.of(result)
    before, after = pairs.labels(attribute)
    table = {}
    targets = np.where([left is None for left in pairs.left], pairs.targets, [f"not {left}" for left in pairs.left])
    for target in dict.fromkeys(targets.tolist()):
        has_target = targets == target
        shares = {label: float(np.mean(after[has_target] == label)) for label in np.union1d(before, after).tolist()}
        table[target] = {"changed": float(np.mean((before != after)[has_target])), "shares": shares}
    return table


def confounding_truth(model: Any, images: Any, y: Any, attribute: Any) -> dict[Any, float]:
    """Eq. 7, for each class: the gap in the model's accuracy between the values of the attribute.

    `y` and `attribute` hold each image's true class and attribute; every mix of the two must occur.
    """
    y = as_array(y)
    attribute = as_array(attribute)
    if not y.shape == attribute.shape == (len(images),):
        raise DataError(f"y and attribute must each have one value for each of the {len(images)} images.")
    right = pellucid.adapt(model).labels(images) == y
    gaps = {}
    for label in np.unique(y).tolist():
        groups = [right[(y == label) & (attribute == value)] for value in np.unique(attribute)]
        if not all(map(len, groups)):
            raise DataError(
                f"The class {label!r} does not occur with every value of the attribute. Use unbiased images."
            )
        gaps[label] = float(np.ptp([group.mean() for group in groups]))
    return gaps


def frechet_distance(first: Any, second: Any) -> float:
    """The squared Fréchet distance between Gaussians fitted to two sets of (rows, features) vectors."""
    first, second = (as_array(vectors).astype(float) for vectors in (first, second))
    if min(len(first), len(second)) < 2:
        return np.nan
    # With covariances A'A and B'B, the trace of the root of their product is the sum of the singular values of AB'.
    a, b = (np.array(np.linalg.qr((v - v.mean(axis=0)) / np.sqrt(len(v) - 1), mode="r")) for v in (first, second))
    spread = np.square(a).sum() + np.square(b).sum() - 2 * np.linalg.svd(a @ b.T, compute_uv=False).sum()
    return float(np.square(first.mean(axis=0) - second.mean(axis=0)).sum() + max(spread, 0))


def frechet_split(result: Counterfactuals, model: Any, real: Any, features: Any, label: Any = None) -> dict[str, Any]:
    """Table 2: the Fréchet distance from `real` images to counterfactuals, in the `features` of a network.

    "present" compares those to which the model gives `label` over 0.9, "absent" those under 0.1, and "overall" all; a
    part with under two images is NaN. "features" names the network. By default `label` is the explainer's, or else the
    model's last class.
    """
    pairs = Pairs.of(result)
    adapter = pellucid.adapt(model)
    real = as_array(real)
    embedding = pellucid.adapt(_pretrained(features, result) if isinstance(features, str) else features)
    vectors = [embedding.predict(images) for images in (real, pairs.instances)]
    shares = [adapter.probabilities(images) for images in (real, pairs.instances)]
    label = result.info.options.get("label") if label is None else label
    column = -1 if label is None else adapter.class_positions(label, shares[0].shape[1], 1)[0]
    distances = {}
    for part, (low, high) in {"present": (0.9, 2), "absent": (-1, 0.1), "overall": (-1, 2)}.items():
        in_part = [(low < probabilities[:, column]) & (probabilities[:, column] < high) for probabilities in shares]
        distances[part] = frechet_distance(vectors[0][in_part[0]], vectors[1][in_part[1]])
    return distances | {"features": features if isinstance(features, str) else type(embedding.model).__name__}


def _pretrained(name: str, result: Counterfactuals) -> Any:
    import torch

    from pellucid_dive.generator.perceptual import Pretrained
    from pellucid_dive.images.pixels import Pixels

    pairs = Pairs.of(result)
    network = Pretrained(name, pooled=True)
    pixels = Pixels.of(pairs.layout, pairs.value_range, "cpu")
    embed = torch.no_grad()(lambda x: network(pixels.to_unit(pairs.layout.to_first(torch.tensor(x).float()))))
    return pellucid.adapt(embed, batch_size=32)


def _same_classes(classifier: Any, pairs: Pairs) -> pellucid.Adapter:
    """Labels of another kind than the model's would never match, and so give a plausible wrong number."""
    adapter = pellucid.adapt(classifier)
    if adapter.returns not in ("labels", "values") or adapter.classes:
        classes = adapter.classes or range(max(2, adapter.predict(pairs.originals[:1]).shape[1]))
        if unknown := [target for target in set(pairs.targets) if target not in classes]:
            raise OptionError(
                f"This classifier lacks the class {format_list(unknown)}. Adapt it with the model's classes=[...]."
            )
    return adapter


def _unit_length(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-30)


def _cosines(result: Counterfactuals, embedding: Any) -> np.ndarray:
    pairs = Pairs.of(result)
    before, after = map(_unit_length, pairs.values(embedding))
    return np.einsum("rf,rf->r", before[pairs.owners], after)
