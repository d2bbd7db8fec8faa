"""DiCE's side, for an environment with dice-ml==0.12, lightgbm and pandas<3."""

import functools
import json
import random
import signal

import numpy as np

from benchmarks.support.advice_studies import STUDIES, trained
from benchmarks.support.timing import timed

SECONDS_A_ROW = 5


def advice(name, kind, rows):
    """For each declined row of a study, the seconds and the answer or None."""
    import dice_ml

    study = STUDIES[name]()
    model = trained(kind, study)
    flags = dict.fromkeys(study.train.select_dtypes(bool), int)  # DiCE takes no booleans.
    train = study.train.astype(flags)
    declined = study.declined(model, rows).astype(flags)
    numbers = list(train.select_dtypes("number"))
    data = dice_ml.Data(dataframe=train.assign(y=study.y), continuous_features=numbers, outcome_name="y")
    signal.signal(signal.SIGALRM, _give_up)
    lines = []
    for row in range(len(declined)):
        np.random.seed(row)  # noqa: NPY002
        random.seed(row)
        explainer = dice_ml.Dice(data, dice_ml.Model(model=model, backend="sklearn"), "random")
        query = declined[row : row + 1]
        wishes = {
            "features_to_vary": [name for name in train if name not in study.frozen],
            "permitted_range": {name: [int(query[name].iloc[0]), int(train[name].max())] for name in study.increase},
            "desired_class": "opposite",
        }
        signal.alarm(SECONDS_A_ROW)
        lines.append(timed(functools.partial(_answer, explainer, query, wishes)))
        signal.alarm(0)
    return lines


def _answer(explainer, query, wishes):
    try:
        found = explainer.generate_counterfactuals(query, total_CFs=1, **wishes).cf_examples_list[0]
        found = found.final_cfs_df if found.final_cfs_df_sparse is None else found.final_cfs_df_sparse
        return json.loads(found[list(query)][:1].to_json(orient="values"))[0]
    except Exception:  # DiCE raises where it finds nothing.
        return None


def _give_up(*_):
    raise TimeoutError
