"""The peers' side of the survey. Each method runs in the environment of its peer."""

import contextlib
import functools

import numpy as np

from benchmarks.support import perceptrons
from benchmarks.support.survey import workloads as work
from benchmarks.support.survey.workloads import Case, tables


def tree_explainer(background_rows, case):
    """It takes no pipeline, so it gets the scaled rows."""
    import shap

    train, _, test, _ = work.rows(case)
    model = work.booster(case)
    scaled, model = (model[0].transform, model[1]) if case.interface == "pipeline" else (lambda rows: rows, model)
    explainer = shap.TreeExplainer(model, scaled(train[:background_rows]) if background_rows else None)
    return lambda rows: explainer.shap_values(scaled(test[rows]), check_additivity=not background_rows)


def kernel_explainer(case):
    import shap

    train, _, test, _ = work.rows(case)
    model = work.booster(case)
    explainer = shap.KernelExplainer(lambda rows: model.predict_proba(rows)[:, 1], train[: work.BACKGROUND_ROWS])
    return lambda rows: explainer.shap_values(test[rows], silent=True)


def dependence(case):
    from sklearn.inspection import partial_dependence

    test = work.rows(case)[2].astype(float)  # It fails on a frame of float32.
    model = work.booster(case)
    settings = {"grid_resolution": 50, "percentiles": (0, 1)}
    return lambda rows: [partial_dependence(model, test[rows], [column], **settings) for column in range(work.CURVES)]


def importance(case):
    from sklearn.inspection import permutation_importance

    _, _, test, y = work.rows(case)
    model = work.booster(case)
    return lambda rows: permutation_importance(model, test[rows], y[rows], scoring="neg_brier_score")


def each(explain_one, X):
    return lambda rows: [explain_one(row) for row in X[rows]]


def local_effects(case):
    from alibi.explainers import ALE

    test = np.asarray(work.rows(case)[2])
    explainer = ALE(work.booster(case).predict_proba)
    return lambda rows: explainer.explain(test[rows])


def anchor_tabular(case):
    from alibi.explainers import AnchorTabular

    train, _, test, _ = map(np.asarray, work.rows(case))
    names = [f"c{column}" for column in range(train.shape[1])]
    return each(AnchorTabular(work.booster(case).predict, names, seed=0).fit(train).explain, test)


def anchor_image(case):
    from alibi.explainers import AnchorImage

    return each(AnchorImage(work.picture_model(), (28, 28, 3), seed=0).explain, work.coloured_pictures())


def anchor_text(case):
    import spacy
    from alibi.explainers import AnchorText

    model, texts = work.reviews()
    return each(AnchorText(model.predict, "unknown", nlp=spacy.blank("en")).explain, texts)


def keras_perceptron(width):
    return perceptrons.in_keras(work.perceptron(width))


def counterfactual(name, case):
    import tensorflow as tf

    tf.compat.v1.disable_v2_behavior()
    tf.keras.backend.clear_session()  # Alibi's variables would keep the shapes of the case before.
    from alibi import explainers

    train, _, test, _ = work.rows(case)
    model = keras_perceptron(case.width)
    shape = 1, train.shape[1]
    if name == "counterfactual":
        explainer = explainers.Counterfactual(model, shape, target_proba=0.51, tol=0.01)
    elif name == "counterfactual-proto":
        explainer = explainers.CounterfactualProto(model, shape, use_kdtree=True).fit(train)
    else:
        explainer = explainers.CEM(model, "PN" if name == "cem" else "PP", shape).fit(train, "median")
    return each(explainer.explain, test[:, None])


def similarity(case):
    from alibi.explainers import GradientSimilarity
    from tensorflow import keras

    train, y, test, y_test = work.rows(case)
    loss = keras.losses.CategoricalCrossentropy()
    explainer = GradientSimilarity(keras_perceptron(case.width), loss, "grad_cos", precompute_grads=True)
    explainer.fit(train[:500], np.eye(2)[y[:500]])
    return lambda rows: explainer.explain(test[rows], np.eye(2)[y_test[rows]])


def dice(case):
    import dice_ml

    train, y, test, _ = work.rows(case)
    train, test = train.astype(float), test.astype(float)
    data = dice_ml.Data(dataframe=train.assign(y=y), continuous_features=list(train), outcome_name="y")
    explainer = dice_ml.Dice(data, dice_ml.Model(model=work.booster(case), backend="sklearn"), "random")

    def explain(rows):
        with contextlib.suppress(Exception):  # DiCE raises where it finds nothing.
            explainer.generate_counterfactuals(test[rows], total_CFs=1, posthoc_sparsity_param=0, random_seed=0)

    return explain


def with_captum(attribute, model, X):
    import torch

    def explain(rows):
        batch = torch.from_numpy(X[rows])
        return attribute(batch, target=model(batch).argmax(1))

    return explain


def integrated_gradients(case):
    from captum.attr import IntegratedGradients

    model = work.torch_perceptron(case.width)

    def attribute(batch, target):
        return IntegratedGradients(model).attribute(batch, target=target, internal_batch_size=max(len(batch), 8192))

    return with_captum(attribute, model, work.rows(case)[2])


def grad_cam(case):
    from captum.attr import LayerGradCam

    model = work.convolutional()
    return with_captum(LayerGradCam(model, model[5]).attribute, model, work.padded(work.pictures()[2]))


ALL = tables("pandas", "array", "pipeline")
PICTURES = [Case("pictures", "array")]
METHODS = {
    "tree-shap": (functools.partial(tree_explainer, 0), ALL, 1),
    "shap": (functools.partial(tree_explainer, 100), ALL, 1),
    "kernel-shap": (kernel_explainer, ALL, 1),
    "ale": (local_effects, tables("array", "pipeline"), 100),
    "partial-dependence": (dependence, ALL, 100),
    "pd-variance": (dependence, ALL, 100),
    "permutation-importance": (importance, ALL, 100),
    "anchor-tabular": (anchor_tabular, tables("array", "pipeline"), 1),
    "anchor-image": (anchor_image, PICTURES, 1),
    "anchor-text": (anchor_text, [Case("texts", "list")], 1),
    "recourse": (dice, tables("pandas", "pipeline"), 1),
    **{
        name: (functools.partial(counterfactual, name), tables("array"), 1)
        for name in ("counterfactual", "cem", "counterfactual-proto", "pertinent-positive")
    },
    "similarity": (similarity, tables("array"), 1),
    "integrated-gradients": (integrated_gradients, tables("array"), 1),
    "grad-cam": (grad_cam, PICTURES, 1),
}


def timings(method, first_call_only):
    return work.timings(*METHODS[method], first_call_only=first_call_only, is_peer=True)
