"""The exact explainers of shap, shapiq and Woodelf. The last two need Python 3.12."""

import resource

import numpy as np
import pandas as pd
import shap

from benchmarks.support.timing import timed

WOODELF_BYTES = 8 * 2**30


def with_shap(model, background):
    masker = None if background is None else shap.maskers.Independent(background, max_samples=len(background))
    explainer = shap.TreeExplainer(
        model, masker, feature_perturbation="tree_path_dependent" if masker is None else "interventional"
    )
    return lambda X: explainer.shap_values(X, check_additivity=False).reshape(*X.shape, -1)[..., -1]


def with_shapiq(model, background):
    import shapiq

    mode = "pathdependent" if background is None else "interventional"
    explainer = shapiq.TreeExplainer(
        model, mode=mode, reference_dataset=background, index="SV", max_order=1, class_index=1, backend="shapiq"
    )
    return lambda X: np.array([[values[(j,)] for j in range(X.shape[1])] for values in map(explainer.explain, X)])


def woodelf_seconds(model, background, X):
    """Its memory grows quickly with the depth. This limits the process's, so call it in one of its own."""
    from woodelf.explainer import WoodelfExplainer

    resource.setrlimit(resource.RLIMIT_DATA, (WOODELF_BYTES, WOODELF_BYTES))
    background = None if background is None else pd.DataFrame(background)
    return timed(lambda: WoodelfExplainer(model, background).shap_values(pd.DataFrame(X), verbose=False))[0]


def woodelf_pairs(model, background, X):
    from woodelf.explainer import WoodelfExplainer

    return WoodelfExplainer(model, background).shap_interaction_values(X, verbose=False)
