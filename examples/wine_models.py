"""Red wine (Cortez et al., 2009), and three models of whether it is good: rated above 5."""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

import pellucid

CLASSES = ["bad", "good"]


def load(path):
    """Training rows, test rows, and the labels of each."""
    X = pd.read_csv(path, sep=";")
    return train_test_split(X, np.where(X.pop("quality") > 5, "good", "bad"), random_state=0)


def forest(X, y):
    return pellucid.adapt(RandomForestClassifier(random_state=0).fit(X, y))


def torch_network(X, y):
    import torch
    from torch import nn

    torch.manual_seed(0)
    model = nn.Sequential(
        nn.BatchNorm1d(11), nn.Linear(11, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 2)
    )
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    model[0].eps = 1e-9  # Density varies by only a thousandth.
    model[0].momentum = None
    for _ in range(100):
        optimiser.zero_grad()
        logits = model(torch.tensor(X.to_numpy("float32")))
        nn.functional.cross_entropy(logits, torch.tensor(y == "good").long()).backward()
        optimiser.step()
    return pellucid.adapt(model, returns="logits", classes=CLASSES, feature_names=X.columns)


def keras_network(X, y):
    import keras

    keras.utils.set_random_seed(0)
    scaler = keras.layers.Normalization(mean=X.mean().to_numpy(), variance=X.var().to_numpy())
    layers = [keras.layers.Dense(32, "relu"), keras.layers.Dense(32, "relu"), keras.layers.Dense(2, "softmax")]
    model = keras.Sequential([keras.Input((11,)), scaler, *layers])
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(X.to_numpy(), (y == "good").astype(int), batch_size=64, epochs=20, verbose=0)
    return pellucid.adapt(model, returns="probabilities", classes=CLASSES, feature_names=X.columns)
