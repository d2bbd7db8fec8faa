"""Which rules decide a predicted income? python examples/anchors_adult.py adult.csv.gz"""

from pathlib import Path

from sklearn.ensemble import HistGradientBoostingClassifier

import adult_models
from pellucid import registry
from usage import argument

train, test, y = adult_models.load(argument(__doc__))
model = adult_models.pipeline(HistGradientBoostingClassifier(random_state=0)).fit(train, y)
result, labels = registry.get("anchor-tabular")(model).fit(train).explain(test[:8]), model.predict(test)
for anchor in result:
    covered = labels[anchor.covers(test)]
    print(anchor, f"On the test part, {(covered == anchor.prediction).sum()} of {len(covered)} do.\n")
Path("output").mkdir(exist_ok=True)
result.plot([1, 3]).savefig("output/anchor-tabular.png", dpi=90)
