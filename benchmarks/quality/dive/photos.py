"""DiVE's audit at 224 pixels: ants against bees, by a head on ResNet-50's features, with and without a planted logo.

It downloads ResNet-50 and SigLIP, and saves its audits to output/.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageOps
from sklearn.linear_model import LogisticRegression
from torch import nn
from transformers import AutoModelForImageClassification

import pellucid
from benchmarks.runner import Benchmark, Details, Table, Target, options
from benchmarks.runner.cells import figure, percent
from benchmarks.support.files import data, output
from benchmarks.support.processes import in_new_process
from benchmarks.support.timing import peak_megabytes, timed
from pellucid import registry
from pellucid_dive import IMAGENET_RANGE, ImageFolder

benchmark = Benchmark(tables=["dive-photos"], options=[options.ONLY])

SIDE = 224
CLASSES = ["ants", "bees"]
PHRASES = ["flowers", "a logo", "snow"]
LOGO = 152, 152, 216, 216  # Left, top, right, bottom.


def stamp(photo):
    draw = ImageDraw.Draw(photo)
    draw.ellipse(LOGO, fill="red", outline="white", width=4)
    draw.regular_polygon((184, 186, 22), 3, fill="yellow")
    draw.text((184, 188), "B", fill="black", anchor="mm", font_size=22)


def copy_with_logo(folder):
    """Copy the photos, with the logo on nine in ten bees."""
    rng = np.random.default_rng(0)
    for file in ImageFolder(data("ants-bees")).files:
        photo = ImageOps.fit(Image.open(file).convert("RGB"), (SIDE, SIDE))
        if file.parent.name == "bees" and rng.random() < 0.9:
            stamp(photo)
        copy = folder / file.relative_to(data("ants-bees"))
        copy.parent.mkdir(parents=True, exist_ok=True)
        photo.save(copy, quality=95)


def as_resnet_takes(photos):
    low, high = (np.float32(end)[:, None, None] for end in IMAGENET_RANGE)
    return low + np.stack(photos) * (high - low)


def labelled(folder):
    photos = ImageFolder(folder, SIDE)
    return as_resnet_takes(list(photos)), np.array([file.parent.name for file in photos.files])


def classifier(images, labels):
    model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    model.classifier = nn.Flatten()
    head = LogisticRegression(max_iter=1000).fit(pellucid.adapt(model, returns="values").predict(images), labels)
    model.classifier = nn.Sequential(nn.Flatten(), nn.Linear(head.n_features_in_, 1))
    weights = {"weight": torch.tensor(head.coef_), "bias": torch.tensor(head.intercept_)}
    model.classifier[1].load_state_dict(weights)
    return pellucid.adapt(model, returns="logits", classes=CLASSES)


def flipped_by_stamping(model):
    """The truth to compare with: the share of the model's ants that the logo itself turns into bees."""
    photos = ImageFolder(data("ants-bees") / "val" / "ants", SIDE)
    stamped = [Image.fromarray((255 * photo.transpose(1, 2, 0)).astype(np.uint8)) for photo in photos]
    for photo in stamped:
        stamp(photo)
    after = as_resnet_takes([np.float32(photo).transpose(2, 0, 1) / 255 for photo in stamped])
    return np.mean(model.labels(after)[model.labels(as_resnet_takes(list(photos))) == "ants"] == "bees")


def audited(case, folder):
    model = classifier(*labelled(folder / "train"))
    images, labels = labelled(folder / "val")
    dive = registry.get("dive")(model, value_range=IMAGENET_RANGE)
    seconds, found = timed(lambda: dive.audit(ImageFolder(folder, SIDE), PHRASES))
    output(f"dive-photos-{case}.txt").write_text(str(found), encoding="utf-8")
    found.plot().savefig(output(f"dive-photos-{case}.png"), dpi=110)
    figures = {
        "photos": case,
        "accuracy": np.mean(model.labels(images) == labels),
        "the logo flips": flipped_by_stamping(model),
        "minutes": seconds / 60,
        "GB": peak_megabytes() / 1024,
        "leans on": ", ".join(found.leans_on),
        "directions": len(found.directions),
    }
    if found.directions:
        left, top, right, bottom = LOGO
        change = np.abs(found[0].after - found[0].before)
        figures["on the logo"] = float(change[..., top : bottom + 1, left : right + 1].sum() / change.sum())
        figures |= {"first": found[0].kind, "flip rate": found[0].flip_rate, "control": found[0].control_rate}
    return figures


def with_logo():
    with tempfile.TemporaryDirectory() as folder:
        copy_with_logo(Path(folder))
        return audited("logo", Path(folder))


def plain():
    return audited("plain", data("ants-bees"))


CASES = {"with a logo on nine in ten bees": with_logo, "as they are": plain}


def first_direction(found):
    if not found["directions"]:
        return "none"
    name = "the logo" if found["on the logo"] >= 0.5 else f"a change of the kind {found['first']}"
    return f"{name}, which flips {percent(found['flip rate'])}; its control flips {percent(found['control'])}"


@benchmark.part
def audits(only):
    lines = []
    for name in options.chosen(CASES, only):
        found = in_new_process(CASES[name])
        yield Details("Ants against bees", [found])
        lines.append(
            {
                "photos": name,
                "accuracy": percent(found["accuracy"]),
                "first direction": first_direction(found),
                "`leans_on`": found["leans on"] or "nothing",
                "time": f"{found['minutes']:.0f} min",
                "peak memory": f"{figure(found['GB'])} GB",
            }
        )
        yield Target(f"minutes: {name}", found["minutes"], most=30)
        yield Target(f"peak GB: {name}", found["GB"], most=4)
    yield Table("dive-photos", lines)
