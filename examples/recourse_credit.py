"""What would get a good credit rating, or a high income? python examples/recourse_credit.py german.data adult.csv.gz"""

from pathlib import Path

import lightgbm
import pandas as pd
import xgboost
from sklearn.ensemble import RandomForestClassifier

import adult_models
import pellucid
from pellucid import registry
from usage import argument

# German Credit (Hofmann, 1994), whose categories are codes.
COLUMNS = (
    "account months history purpose amount savings employment rate sex guarantor residence property age plans housing "
    "credits job dependants telephone foreign rating"
)
german = pd.read_csv(argument(__doc__), sep=" ", names=COLUMNS.split())
good = german.pop("rating") == 1
train, test, income = adult_models.load(argument(__doc__, 2))
STUDIES = {
    "german": (german[:750], good[:750], german[750:], ["bad", "good"], ["sex", "foreign"]),
    "adult": (train, income == ">50K", test[:100], ["<=50K", ">50K"], ["sex", "race"]),
}

Path("output").mkdir(exist_ok=True)
for name, (X, y, people, classes, frozen) in STUDIES.items():
    for estimator in (
        RandomForestClassifier(50, max_depth=12),
        xgboost.XGBClassifier(),
        lightgbm.LGBMClassifier(verbose=-1),
    ):
        model = adult_models.pipeline(estimator.set_params(random_state=0)).fit(X, y.astype(int))
        adapter = pellucid.adapt(model, classes=classes)
        refused = people[adapter.labels(people) == classes[0]]
        result = registry.get("recourse")(adapter, count=3, frozen=frozen, increase=["age"]).fit(X).explain(refused)
        print(
            f"\n{name}, {type(estimator).__name__}: {result.info.seconds:.1f} s",
            result[0],
            result.summary("sex"),
            sep="\n",
        )
    result.plot(2).savefig(f"output/recourse-{name}.png", dpi=80)
    result.summary("sex").plot().savefig(f"output/recourse-{name}-summary.png", dpi=80)
    policy = registry.get("counterfactual-rl")(adapter, frozen=frozen, increase=["age"]).fit(X)
    print(policy.explain(refused).summary("sex"))
