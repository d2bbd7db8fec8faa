"""Alibi's side, for an environment with alibi[tensorflow]==0.9.6 and click."""

import functools

import numpy as np

from benchmarks.support import models, perceptrons, tables
from benchmarks.support.timing import timed


def local_effects():
    """ALE of the wine forest: the seconds, and each feature's grid and curve."""
    from alibi.explainers import ALE

    test = tables.red_wine_split()[1]
    explainer = ALE(models.wine_forest().predict_proba)
    seconds, result = timed(lambda: explainer.explain(test), 9)
    return seconds, result.feature_values, [values[:, 1] for values in result.ale_values]


def anchors(name, rows):
    """For each row: the seconds, the rule's precision on 10,000 fresh draws, and its coverage."""
    from alibi.explainers import AnchorTabular
    from alibi.explainers.anchors.anchor_base import AnchorBaseBeam

    model, train, test, categories = models.anchor_workload(name)
    levels = {column: [str(code) for code in range(int(train[:, column].max()) + 1)] for column in categories}
    explainer = AnchorTabular(model.predict, [f"x{i}" for i in range(train.shape[1])], levels, seed=0).fit(train)
    sampler = explainer.samplers[0]
    describe = AnchorBaseBeam.get_anchor_metadata
    winners = []

    def noting(self, rule, *arguments, **keywords):
        """The explanation lacks the rule in the form that the sampler takes."""
        winners.append(tuple(rule))
        return describe(self, rule, *arguments, **keywords)

    AnchorBaseBeam.get_anchor_metadata = noting
    lines = []
    for row in test[:rows]:
        winners[:] = [()]
        seconds, _ = timed(functools.partial(explainer.explain, row, threshold=0.95))
        fresh = np.vstack([sampler.perturbation(winners[-1], 100)[0] for _ in range(100)])
        covered = np.ones(len(train), bool)
        for numbers in sampler.get_features_index(winners[-1])[1].values():
            covered &= np.isin(np.arange(len(train)), numbers)
        lines.append([seconds, np.mean(model.predict(fresh) == model.predict(row[None])), covered.mean()])
    return lines


def counterfactuals(method, rows):
    """For each row, the seconds and the answer or None. The settings are those of the wine in Alibi's introduction."""
    import tensorflow as tf

    tf.compat.v1.disable_v2_behavior()
    from alibi import explainers

    weights, train, test = models.wine_perceptron()
    tf.keras.utils.set_random_seed(0)
    model = perceptrons.in_keras(weights)
    encoder = perceptrons.keras_stack(11, (14, "relu"), (7, "relu"))
    autoencoder = tf.keras.Sequential([encoder, perceptrons.keras_stack(7, (14, "relu"), (11,))])
    autoencoder.compile("adam", "mse")
    autoencoder.fit(train, train, batch_size=64, epochs=100, verbose=0)
    if method == "counterfactual":
        explainer = explainers.Counterfactual(model, (1, 11), target_proba=0.51, tol=0.01)
    elif method == "cem":
        explainer = explainers.CEM(model, "PN", (1, 11), kappa=0.2, beta=0.1, ae_model=autoencoder).fit(train, "median")
    else:
        explainer = explainers.CounterfactualProto(model, (1, 11), ae_model=autoencoder, enc_model=encoder).fit(train)
    lines = []
    for row in test[:rows]:
        seconds, result = timed(functools.partial(explainer.explain, row[None]))
        found = result.PN if method == "cem" else result.cf and result.cf["X"]
        lines.append([seconds, None if found is None else found[0]])
    return lines
