"""The sampling estimators of shap and shapiq. The latter needs Python 3.12."""

import numpy as np


def estimators(predict, background):
    """For each, a function from a row, a budget and a seed to the row's Shapley values."""
    import shap
    from shapiq import approximator

    def with_shap(row, budget, seed):
        np.random.seed(seed)  # noqa: NPY002
        return shap.KernelExplainer(predict, background).shap_values(row, nsamples=budget, silent=True, l1_reg=False)

    def with_shapiq(kind, **options):
        def estimate(row, budget, seed):
            def game(members):
                rows = np.where(np.atleast_2d(members).astype(bool)[:, None], row, background)
                return predict(rows.reshape(-1, len(row))).reshape(len(rows), -1).mean(axis=1)

            values = kind(n=len(row), random_state=seed, **options).approximate(budget, game)
            return [values[(j,)] for j in range(len(row))]

        return estimate

    return {
        "shap, `l1_reg=False`": with_shap,
        "LeverageSHAP": with_shapiq(approximator.LeverageSHAP),
        "RegressionMSR": with_shapiq(approximator.RegressionMSR, index="SV"),
        "OddSHAP": with_shapiq(approximator.OddSHAP),
    }
