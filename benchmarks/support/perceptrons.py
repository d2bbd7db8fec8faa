"""One network with two hidden layers of 32 and two classes, in whichever framework an environment has."""

import numpy as np


def trained_weights(X, y, epochs):
    from sklearn.neural_network import MLPClassifier

    network = MLPClassifier((32, 32), max_iter=epochs, random_state=0).fit(X, y)
    weights = [array for pair in zip(network.coefs_, network.intercepts_, strict=True) for array in pair]
    two_logits = [np.hstack([-array, array]) / 2 for array in weights[4:]]
    return [*weights[:4], *two_logits]


def in_torch(weights):
    """It returns logits."""
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(len(weights[0]), 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 2))
    for parameter, array in zip(model.parameters(), weights, strict=True):
        parameter.data = torch.tensor(array.T.copy(), dtype=torch.float32)
    return model


def in_keras(weights):
    """It returns probabilities."""
    model = keras_stack(len(weights[0]), (32, "relu"), (32, "relu"), (2, "softmax"))
    model.set_weights(weights)
    return model


def keras_stack(inputs, *layers):
    """Dense layers, each from its width and its activation."""
    from tensorflow import keras

    return keras.Sequential([keras.Input((inputs,)), *(keras.layers.Dense(*layer) for layer in layers)])
