"""The peers' side of counterfactuals_speed.py and advice_quality.py.

It prints [seconds, answer or null] for each row.

python peer_counterfactuals.py counterfactual|cem|counterfactual-proto ROWS, or advice ROWS STUDY
MODEL, in an environment with alibi[tensorflow]==0.9.6, click, lightgbm, dice-ml==0.12 and pandas<3
"""

import json
import random
import signal
import sys
import warnings

import numpy as np

from advice_studies import STUDIES, trained
from common import timed, wine_network


def with_alibi(method, rows):
    """With the settings of the wine example in Alibi's introduction."""
    import tensorflow as tf

    tf.compat.v1.disable_v2_behavior()
    from alibi import explainers

    keras, (weights, train, test) = tf.keras, wine_network()
    keras.utils.set_random_seed(0)

    def stack(inputs, *layers):
        return keras.Sequential([keras.Input((inputs,)), *(keras.layers.Dense(*layer) for layer in layers)])

    model, encoder = stack(11, (32, "relu"), (32, "relu"), (2, "softmax")), stack(11, (14, "relu"), (7, "relu"))
    model.set_weights(weights)
    both = keras.Sequential([encoder, stack(7, (14, "relu"), (11,))])
    both.compile("adam", "mse")
    both.fit(train, train, batch_size=64, epochs=100, verbose=0)
    if method == "counterfactual":
        explainer = explainers.Counterfactual(model, (1, 11), target_proba=0.51, tol=0.01)
    elif method == "cem":
        explainer = explainers.CEM(model, "PN", (1, 11), kappa=0.2, beta=0.1, ae_model=both).fit(train, "median")
    else:
        explainer = explainers.CounterfactualProto(model, (1, 11), ae_model=both, enc_model=encoder).fit(train)
    for row in test[:rows]:
        seconds, result = timed(lambda row=row: explainer.explain(row[None]))
        found = result.PN if method == "cem" else result.cf and result.cf["X"]
        yield seconds, None if found is None else found[0].tolist()


def on_study(rows, name, kind):
    study = STUDIES[name]()
    model = trained(kind, study)
    flags = dict.fromkeys(study.train.select_dtypes(bool), int)  # DiCE takes no booleans.
    train, declined = study.train.astype(flags), study.declined(model, rows).astype(flags)
    return with_dice(model, train, study.y, declined, study.frozen, study.increase)


def with_dice(model, train, y, test, frozen, increase):
    import dice_ml

    def give_up(*_):
        raise TimeoutError

    numbers = list(train.select_dtypes("number"))
    data = dice_ml.Data(dataframe=train.assign(y=y), continuous_features=numbers, outcome_name="y")
    signal.signal(signal.SIGALRM, give_up)
    for row in range(len(test)):
        np.random.seed(row)  # noqa: NPY002
        random.seed(row)
        explainer = dice_ml.Dice(data, dice_ml.Model(model=model, backend="sklearn"), "random")
        query = test[row : row + 1]
        wishes = {
            "features_to_vary": [name for name in train if name not in frozen],
            "permitted_range": {name: [int(query[name].iloc[0]), int(train[name].max())] for name in increase},
            "desired_class": "opposite",
        }

        def search(explainer=explainer, query=query, wishes=wishes):
            try:
                found = explainer.generate_counterfactuals(query, total_CFs=1, **wishes).cf_examples_list[0]
                found = found.final_cfs_df if found.final_cfs_df_sparse is None else found.final_cfs_df_sparse
                return json.loads(found[list(train)][:1].to_json(orient="values"))[0]
            except Exception:  # DiCE raises where it finds nothing.
                return None

        signal.alarm(5)
        yield timed(search)
        signal.alarm(0)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    method, rows, *study = sys.argv[1:]
    answers = on_study(int(rows), *study) if study else with_alibi(method, int(rows))
    print("\n" + json.dumps(list(answers)))
