"""DiVE with no training: Stable Diffusion's autoencoder as the generator, on a photo and ResNet-50.

python examples/dive_pretrained.py [PHOTO]. It downloads both networks, and takes minutes on a CPU. Where ResNet-50
flips for a change too faint to see, as it does on the default photo, the result says so and has no answer.
"""

import sys
from pathlib import Path

from pellucid import registry
from pellucid_dive import IMAGENET_RANGE
from resnet import load, prepared

dive = registry.get("dive")(load(), generator="stabilityai/sd-vae-ft-mse", value_range=IMAGENET_RANGE, count=1)
result = dive.explain(prepared(sys.argv[1] if len(sys.argv) > 1 else None, 128))
print(result)
Path("output").mkdir(exist_ok=True)
result.plot().savefig("output/dive-pretrained.png", dpi=150)
