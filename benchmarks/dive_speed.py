"""The speed of DiVE and Progressive Exaggeration, and DiVE's memory, with default options on 32 x 32 digits.

python benchmarks/dive_speed.py
"""

import json
import subprocess
import sys

import torch

from common import OUTPUT, machine, peak_megabytes, report, timed
from dive_studies import exaggeration_for
from image_sets import classifier, padded
from pellucid import registry

DiVE, GENERATOR = registry.get("dive"), OUTPUT / "dive-speed.pellucid"


class Endless(torch.utils.data.Dataset):
    """As many images as wanted, out of a few."""

    def __init__(self, images, count):
        self.images, self.count = images, count

    def __len__(self):
        return self.count

    def __getitem__(self, number):
        return self.images[number % len(self.images)]


def rate(explainer, images):
    seconds, result = timed(lambda: explainer.explain(images), 3)
    return sum(len(row.instances) for row in result) / seconds


def main(part=None, count=None):
    (x, y), queries = padded("mnist-30k.npz", "train"), padded("mnist-30k.npz", "test")[0]
    model = classifier(x[:4000], y[:4000], 0)
    if part:
        if part == "fit":
            DiVE(model, epochs=1).fit(Endless(x, int(count)))
        else:
            DiVE(model, generator=GENERATOR).explain(queries[: int(count)])
        return print(json.dumps({"": part, "images": count, "peak MB": peak_megabytes()}))

    training, explainer = timed(lambda: DiVE(model, epochs=12, progress=False).fit(x[:4000]))
    report(machine(), [{"12 epochs of 4,000, s (target: 180)": training}])
    exaggeration = exaggeration_for("digits", model, x[:4000], 0, label=8)
    lines = []
    for size in (1, 512):
        dive, exaggerated = (rate(method, queries[:size]) for method in (explainer, exaggeration))
        lines.append({"images": size, "DiVE": dive, "PE": exaggerated, "ratio (target: 10)": exaggerated / dive})
    report("Counterfactuals a second", lines)
    OUTPUT.mkdir(exist_ok=True)
    explainer.trained.save(GENERATOR)
    cases = [("fit", "4000"), ("fit", "40000"), ("explain", "200"), ("explain", "2000")]
    runs = [subprocess.run([sys.executable, __file__, *case], check=True, capture_output=True) for case in cases]
    report("Peak memory", [json.loads(run.stdout) for run in runs])


if __name__ == "__main__":
    main(*sys.argv[1:])
