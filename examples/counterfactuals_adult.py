"""Counterfactuals with categories, for a smooth pipeline: python examples/counterfactuals_adult.py adult.csv.gz"""

from sklearn.neural_network import MLPClassifier

import adult_models
from pellucid import registry
from usage import argument

train, test, y = adult_models.load(argument(__doc__))
model = adult_models.pipeline(MLPClassifier((32,), early_stopping=True, random_state=0)).fit(train, y)
for name in ("counterfactual", "cem", "counterfactual-proto"):
    print(registry.get(name)(model, frozen=["sex", "race"], increase=["age"]).fit(train).explain(test[:6]))
