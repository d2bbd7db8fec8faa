"""Default options on real photos and reviews, beside Captum and shap's Partition explainer.

It downloads ResNet-50, ViT-Base and DistilBERT.
"""

import numpy as np
import shap
import torch
import transformers
from captum.attr import LayerGradCam

import pellucid
from benchmarks.runner import Benchmark, Details, Table, Target
from benchmarks.runner.cells import figures, percent
from benchmarks.support.files import data
from benchmarks.support.timing import timed
from pellucid import registry
from pellucid.data import maps

benchmark = Benchmark(tables=["photos-and-texts", "deletion"])

SHARES = np.linspace(0, 1, 11)  # Of the pixels or words that are deleted.


def pipeline(name):
    transformers.logging.set_verbosity_error()
    task = "text-classification" if "bert" in name else "image-classification"
    return transformers.pipeline(task, name)


def resnet():
    return pipeline("microsoft/resnet-50")


def distilbert():
    return pipeline("distilbert/distilbert-base-uncased-finetuned-sst-2-english")


def some_photos(count):
    insects = sorted(data("ants-bees").rglob("*.jpg"))
    return [*sorted(data("photos").glob("*.jpg")), *insects[:: len(insects) // 18]][:count]


def some_reviews(count):
    lines = data("rt-polarity.tsv").read_text().splitlines()[1:]
    return [max(line.split("\t"), key=len).strip() for line in lines[:: len(lines) // count]][:count]


def explained(name, model, row, **options):
    return timed(lambda: registry.get(name)(model, progress=False, **options).explain([row]))


@benchmark.part
def grad_cam():
    lines = []
    for name, model, most in (("ResNet-50", resnet(), 3), ("ViT", pipeline("google/vit-base-patch16-224"), 10)):
        seconds, results = zip(*(explained("grad-cam", model, photo) for photo in some_photos(10)), strict=True)
        gains = np.array([result.info["deletion_gain"] for result in results])
        line = {"model": name, "default, s": np.mean(seconds), "beats chance": (gains > 0).mean()}
        yield Target(f"seconds for grad-cam with {name}", np.mean(seconds), most=most)
        if name == "ResNet-50":
            line |= beside_captum(model, results[0])
            yield Target("its largest difference from Captum", line["gap"], most=1e-5)
            yield Target("its seconds without the check, beside Captum's", line["unchecked, s"], most=line["Captum, s"])
        lines.append(line)
    yield Details("grad-cam on ten photos", lines)


def beside_captum(model, result):
    layer = model.model.resnet.encoder.stages[-1]
    target = model.model.config.label2id[result.targets[0]]
    peer = LayerGradCam(lambda pixels: model.model(pixels).logits, layer)
    explainer = registry.get("grad-cam")(model, layer=layer, check=False)
    theirs, expected = timed(lambda: peer.attribute(torch.tensor(result.data), target, relu_attributions=True), 15)
    ours, unchecked = timed(lambda: explainer.explain(result.data), 15)
    gap = np.abs(unchecked.info["cells"] - expected[:, 0].detach().numpy()).max()
    return {"unchecked, s": ours, "Captum, s": theirs, "gap": gap}


def defaults(model, kind, rows, anchor_method, attributed_count, most_seconds):
    """The attributions explain only the first rows."""
    lines = []
    for name in ("shap", "integrated-gradients", anchor_method):
        chosen = rows if name == anchor_method else rows[:attributed_count]
        seconds, results = zip(*(explained(name, model, row) for row in chosen), strict=True)
        line = {"method": f"`{name}`", "input": f"{len(chosen)} {kind}"}
        line["seconds each, mean and most"] = figures([np.mean(seconds), max(seconds)])
        if name == anchor_method:
            empty = np.mean([len(result[0].conditions) == 0 for result in results])
            line["evidence"] = (
                f"{percent(np.mean([result.holds for result in results]))} hold, and {percent(empty)} are empty."
            )
            yield Target(f"share of empty anchors on {kind}", empty, most=0.1)
        else:
            line["evidence"] = f"{percent(np.mean([result.converged for result in results]))} converge."
        lines.append(line)
        yield Target(f"mean seconds: {name} on {kind}", np.mean(seconds), most=most_seconds)
    yield Table("photos-and-texts", lines)


@benchmark.part
def photos():
    yield from defaults(resnet(), "photos", some_photos(20), "anchor-image", attributed_count=3, most_seconds=60)


@benchmark.part
def reviews():
    yield from defaults(distilbert(), "reviews", some_reviews(50), "anchor-text", attributed_count=20, most_seconds=10)


def deletion_score(probabilities):
    """The mean fall of the class's probability, as the highest values are deleted first."""
    return np.trapezoid(probabilities[0] - probabilities, SHARES)


def deleted(values):
    """(shares, features): which are gone."""
    ranks = np.argsort(np.argsort(-values.ravel(), kind="stable"))
    return ranks < np.round(SHARES[:, None] * values.size)


def deleted_from_photos():
    """Both hide with the same blur, and are judged by deleting to grey, which neither has seen."""
    adapter = pellucid.adapt(resnet())
    plain = pellucid.adapt(adapter.model, returns="logits")
    for photo in some_photos(20)[3::3]:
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


def deleted_from_reviews():
    """Both hide the same words with the mask token, and are judged by leaving words out."""
    adapter = pellucid.adapt(distilbert())
    for review in some_reviews(20):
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
        yield line


@benchmark.part
def deletion():
    summaries = []
    for kind, measure in {"photos": deleted_from_photos, "reviews": deleted_from_reviews}.items():
        lines = list(measure())
        yield Details(f"Deletion scores on {kind}, with shap {shap.__version__}", lines)
        ours, theirs = (np.mean([line[side] for line in lines]) for side in ("ours", "Partition"))
        summaries.append({"deletion score": f"{len(lines)} {kind}", "ours": ours, "Partition": theirs})
        yield Target(f"deletion score beside Partition's: {kind}", ours, least=theirs)
    yield Table("deletion", summaries)
