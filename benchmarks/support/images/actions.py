"""Photos of four actions, each in its usual place, and a logistic head on ResNet-18 that tells them apart."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn
from transformers import AutoModelForImageClassification

import pellucid
from benchmarks.support.files import data, kept
from pellucid.data import batches
from pellucid_dive import IMAGENET_RANGE, ImageFolder

SIDE = 160
VALUE_RANGE = IMAGENET_RANGE  # An explainer needs it as `value_range`, to bring the files into the model's range.


def photos():
    return ImageFolder(data("actions"), SIDE)


def labels():
    return np.array([file.parent.name for file in photos().files])


def adapter():
    """The head is trained on all the photos, and kept in output/."""
    model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-18").eval()
    model.classifier = nn.Flatten()
    head = kept("actions head", lambda: LogisticRegression(max_iter=1000).fit(_features(model), labels()))
    last = nn.Linear(head.n_features_in_, len(head.classes_))
    last.load_state_dict({"weight": torch.tensor(head.coef_), "bias": torch.tensor(head.intercept_)})
    model.classifier = nn.Sequential(nn.Flatten(), last)
    return pellucid.adapt(model, returns="logits", classes=head.classes_.tolist())


def _features(body):
    folder = photos()
    low, high = (np.float32(end)[:, None, None] for end in VALUE_RANGE)
    features = []
    for part in batches.slices(len(folder), 32):
        images = np.stack([folder[number] for number in range(part.start, part.stop)])
        features.append(pellucid.adapt(body, returns="values").predict(low + images * (high - low)))
    return np.concatenate(features)
