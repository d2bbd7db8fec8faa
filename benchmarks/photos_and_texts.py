"""Default options on real photos and reviews, on two cores, beside Captum and shap's Partition explainer.

python benchmarks/photos_and_texts.py [grad-cam] [photos] [reviews] [deletion-photos] [deletion-reviews]

Targets: grad-cam agrees with Captum to 1e-5, and without its check takes no longer; with it, under 3 s on ResNet-50 and
10 s on ViT. shap, integrated gradients and anchors take under 60 s a photo and 10 s a review. At equal passes of the
model, our deletion score is at least Partition's. Under 10% of anchors are empty.
"""

import sys
import warnings

import numpy as np
import shap
import torch
import transformers
from captum.attr import LayerGradCam

import pellucid
from common import data, machine, report, timed
from pellucid import registry
from pellucid.data import maps

SHARES = np.linspace(0, 1, 11)  # Of the pixels or words that are deleted.


def pipeline(name):
    task = "text-classification" if "bert" in name else "image-classification"
    return transformers.pipeline(task, name)


def resnet():
    return pipeline("microsoft/resnet-50")


def distilbert():
    return pipeline("distilbert/distilbert-base-uncased-finetuned-sst-2-english")


def photos(count):
    insects = sorted(data("ants-bees").rglob("*.jpg"))
    return [*sorted(data("photos").glob("*.jpg")), *insects[:: len(insects) // 18]][:count]


def reviews(count):
    lines = data("rt-polarity.tsv").read_text().splitlines()[1:]
    return [max(line.split("\t"), key=len).strip() for line in lines[:: len(lines) // count]][:count]


def explained(name, model, row, **options):
    return timed(lambda: registry.get(name)(model, progress=False, **options).explain([row]))


def grad_cam():
    for model in (resnet(), pipeline("google/vit-base-patch16-224")):
        seconds, results = zip(*(explained("grad-cam", model, photo) for photo in photos(10)), strict=True)
        gains = np.array([result.info["deletion_gain"] for result in results])
        line = {"model": type(model.model).__name__, "default, s": np.mean(seconds), "beats chance": (gains > 0).mean()}
        yield line | (beside_captum(model, results[0]) if "ResNet" in line["model"] else {})


def beside_captum(model, result):
    layer = model.model.resnet.encoder.stages[-1]
    target = model.model.config.label2id[result.targets[0]]
    peer = LayerGradCam(lambda pixels: model.model(pixels).logits, layer)
    explainer = registry.get("grad-cam")(model, layer=layer, check=False)
    theirs, expected = timed(lambda: peer.attribute(torch.tensor(result.data), target, relu_attributions=True), 15)
    ours, unchecked = timed(lambda: explainer.explain(result.data), 15)
    gap = np.abs(unchecked.info["cells"] - expected[:, 0].detach().numpy()).max()
    return {"unchecked, s": ours, "Captum, s": theirs, "gap": gap}


def defaults(model, rows, anchor_method, timed_rows):
    for name in ("shap", "integrated-gradients"):
        seconds, results = zip(*(explained(name, model, row) for row in rows[:timed_rows]), strict=True)
        converged = np.mean([result.converged for result in results])
        yield {"method": name, "rows": len(results), "mean s": np.mean(seconds), "most": max(seconds), "ok": converged}
    seconds, results = zip(*(explained(anchor_method, model, row) for row in rows), strict=True)
    conditions = np.array([len(result[0].conditions) for result in results])
    line = {"method": anchor_method, "rows": len(rows), "mean s": np.mean(seconds), "most": max(seconds)}
    holding = np.mean([result.holds for result in results])
    yield line | {"ok": holding, "empty": np.mean(conditions == 0), "conditions": conditions.mean()}


def deletion_score(probabilities):
    """The mean fall of the class's probability, as the highest values are deleted first."""
    return np.trapezoid(probabilities[0] - probabilities, SHARES)


def deleted(values):
    """(shares, features): which are gone."""
    ranks = np.argsort(np.argsort(-values.ravel(), kind="stable"))
    return ranks < np.round(SHARES[:, None] * values.size)


def deletion_on_photos():
    """Both hide with the same blur, and are judged by deleting to grey, which neither has seen."""
    adapter = pellucid.adapt(resnet())
    plain = pellucid.adapt(adapter.model, returns="logits")
    for photo in photos(20)[3::3]:
        seconds, result = explained("shap", adapter, photo)
        (image,) = result.data
        target = adapter.classes.index(result.targets[0])

        def probability(images, target=target):
            return plain.probabilities(images)[:, target]

        def log_odds(images):
            shares = probability(np.moveaxis(images, 3, 1).astype("float32"))
            return np.log(shares / (1 - shares))

        pixels = np.moveaxis(image, 0, 2)
        masker = shap.maskers.Image(np.moveaxis(maps.blurred(image, 224 / 12), 0, 2))
        peer = shap.PartitionExplainer(log_odds, masker)
        peer_seconds, theirs = timed(lambda: peer(pixels[None], max_evals=result.info.rows, batch_size=8, silent=True))  # noqa: B023
        line = {"row": photo.name[:20], "passes": result.info.rows, "ours, s": seconds, "Partition, s": peer_seconds}
        for name, values in (("ours", result.pixel_values()[0]), ("Partition", theirs.values[0].sum(axis=2))):
            line[name] = deletion_score(probability(np.where(deleted(values).reshape(-1, 1, *values.shape), 0, image)))
        yield line


def deletion_on_reviews():
    """Both hide the same words with the mask token, and are judged by leaving words out."""
    adapter = pellucid.adapt(distilbert())
    lines = []
    for review in reviews(20):
        seconds, result = explained("shap", adapter, review)
        words = np.array(result.names(0))
        target = adapter.classes.index(result.targets[0])

        def log_odds(strings, target=target):
            logits = adapter.predict([str(text) for text in strings])
            return logits[:, target] - logits[:, 1 - target]

        peer = shap.PartitionExplainer(
            log_odds, shap.maskers.Text(r"\s+", mask_token="[MASK]", collapse_mask_token=False)
        )
        spaced = [" ".join(words)]
        peer_seconds, theirs = timed(lambda: peer(spaced, max_evals=result.info.rows, silent=True))  # noqa: B023
        line = {"passes": result.info.rows, "ours, s": seconds, "Partition, s": peer_seconds}
        for name, values in (("ours", result.values[0, :, 0]), ("Partition", np.ravel(theirs.values[0]))):
            shortened = [" ".join(words[~gone]) for gone in deleted(values)]
            line[name] = deletion_score(adapter.probabilities(shortened)[:, target])
        lines.append(line)
    yield {"row": f"the mean of {len(lines)}"} | {name: np.mean([line[name] for line in lines]) for name in lines[0]}


PARTS = {
    "grad-cam": grad_cam,
    "photos": lambda: defaults(resnet(), photos(20), "anchor-image", 3),
    "reviews": lambda: defaults(distilbert(), reviews(50), "anchor-text", 20),
    "deletion-photos": deletion_on_photos,
    "deletion-reviews": deletion_on_reviews,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    for part in sys.argv[1:] or PARTS:
        report(f"{part}: {machine()}, shap {shap.__version__}", list(PARTS[part]()))
