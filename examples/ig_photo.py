"""Which pixels make ResNet-50 say what it does? python examples/ig_photo.py [PHOTO]. It takes minutes on a CPU."""

import sys
from pathlib import Path

import numpy as np

from pellucid import registry
from pellucid_ig import faithfulness
from resnet import load, prepared

adapter, image = load(), prepared(sys.argv[1] if len(sys.argv) > 1 else None, 224)
# A deep ReLU network's gradient is rough, and the default tolerance would take thousands of steps.
result = registry.get("integrated-gradients")(adapter, tolerance=0.05, max_steps=512).explain(image)
curves = faithfulness(result, adapter, steps=10, repeats=1)
print(result, f"Steps: {np.max(result.info['steps'])}", curves, sep="\n")
Path("output").mkdir(exist_ok=True)
result.plot().savefig("output/ig-photo.png", dpi=90)
curves.plot().savefig("output/ig-photo-faithfulness.png", dpi=90)
