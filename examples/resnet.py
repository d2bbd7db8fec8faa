"""ResNet-50 from the Hugging Face hub, and a photo as it takes them."""

import numpy as np
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image
from transformers import AutoModelForImageClassification

import pellucid

MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def load():
    model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    # Some of ImageNet's classes share a name, and labels must differ.
    classes = [f"{name.split(',')[0]} #{number}" for number, name in sorted(model.config.id2label.items())]
    return pellucid.adapt(model, returns="logits", classes=classes)


def prepared(path, side):
    """A batch of one photo; without a path, of scikit-learn's flower."""
    photo = Image.open(path).convert("RGB") if path else Image.fromarray(load_sample_image("flower.jpg"))
    pixels = (np.asarray(ImageOps.fit(photo, (side, side))) / 255 - MEAN) / DEVIATION
    return pixels.transpose(2, 0, 1)[None].astype("float32")
