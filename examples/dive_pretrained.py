"""DiVE with no training: Stable Diffusion's autoencoder as the generator, on a photo and ResNet-50.

python examples/dive_pretrained.py [PHOTO]. It downloads both networks, and takes a few minutes on a CPU.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image
from transformers import AutoModelForImageClassification

import pellucid
from pellucid import registry

MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])

photo = (
    Image.open(sys.argv[1]).convert("RGB") if len(sys.argv) > 1 else Image.fromarray(load_sample_image("flower.jpg"))
)
pixels = (np.asarray(ImageOps.fit(photo, (128, 128))) / 255 - MEAN) / DEVIATION
model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
# Two of ImageNet's classes share a name, and labels must differ.
classes = [f"{name.split(',')[0]} #{number}" for number, name in sorted(model.config.id2label.items())]

dive = registry.get("dive")(
    pellucid.adapt(model, returns="logits", classes=classes),
    generator="stabilityai/sd-vae-ft-mse",
    value_range=(-MEAN / DEVIATION, (1 - MEAN) / DEVIATION),
    count=2,
)
result = dive.explain(pixels.transpose(2, 0, 1)[None].astype("float32"))
print(result)
Path("output").mkdir(exist_ok=True)
result.plot().savefig("output/dive-pretrained.png", dpi=150)
