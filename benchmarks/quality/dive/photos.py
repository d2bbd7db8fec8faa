"""DiVE's audit at 224 pixels: ants against bees, by a head on ResNet-50's features, with and without a planted logo.

It also times the audit of four actions. It downloads ResNet-18 and ResNet-50, and saves its audits to output/.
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
from benchmarks.runner.cells import figure, in_seconds, percent
from benchmarks.support.files import data, output
from benchmarks.support.images import actions
from benchmarks.support.processes import in_new_process
from benchmarks.support.timing import peak_megabytes, timed
from pellucid import registry
from pellucid_dive import IMAGENET_RANGE, ImageFolder

benchmark = Benchmark(tables=["dive-photos"], options=[options.ONLY])

SIDE = 224
CLASSES = ["ants", "bees"]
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


def audited(case, model, photos):
    dive = registry.get("dive")(model, value_range=IMAGENET_RANGE)
    seconds, found = timed(lambda: dive.audit(photos))
    output(f"dive-photos-{case}.txt").write_text(str(found), encoding="utf-8")
    found.plot().savefig(output(f"dive-photos-{case}.png"), dpi=110)
    figures = {"seconds": seconds, "GB": peak_megabytes() / 1024, "shortcuts": len(found.shortcuts), "first": "none"}
    if found.directions:
        first = found[0]
        left, top, right, bottom = LOGO
        change = np.abs(first.after - first.before)
        is_logo = case == "logo" and change[..., top : bottom + 1, left : right + 1].sum() >= change.sum() / 2
        name = "the logo" if is_logo else f"`{first.kind}` towards {first.target}"
        figures["first"] = f"{name}, which flips {percent(first.flip_rate)} (control: {percent(first.control_rate)})"
    return figures


def of_insects(case, folder):
    model = classifier(*labelled(folder / "train"))
    return audited(case, model, ImageFolder(folder, SIDE)) | {"the logo flips": flipped_by_stamping(model)}


def of_actions():
    return audited("actions", actions.adapter(), actions.photos())


def with_logo():
    with tempfile.TemporaryDirectory() as folder:
        copy_with_logo(Path(folder))
        return of_insects("logo", Path(folder))


def plain():
    return of_insects("plain", data("ants-bees"))


CASES = {"insects, with a logo on nine in ten bees": with_logo, "insects as they are": plain, "actions": of_actions}


@benchmark.part
def audits(only):
    lines = []
    for name in options.chosen(CASES, only):
        found = in_new_process(CASES[name])
        yield Details(name, [found])
        lines.append(
            {
                "photos": name,
                "first direction": found["first"],
                "shortcuts": found["shortcuts"],
                "time": in_seconds(found["seconds"]),
                "peak memory": f"{figure(found['GB'])} GB",
            }
        )
        yield Target(f"seconds: {name}", found["seconds"], most=120 if CASES[name] is of_actions else 300)
        yield Target(f"peak GB: {name}", found["GB"], most=4)
    yield Table("dive-photos", lines)
