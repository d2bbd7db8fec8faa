"""What raises the odds of a high income? python examples/adult_shap.py adult.csv.gz"""

from pathlib import Path

from sklearn.ensemble import HistGradientBoostingClassifier

import adult_models
from pellucid import registry
from usage import argument

X, _, y = adult_models.load(argument(__doc__))
model = adult_models.pipeline(HistGradientBoostingClassifier(random_state=0)).fit(X, y)

exact = registry.get("tree-shap")(model, interactions=True).explain(X[:2000])
sampled = registry.get("kernel-shap")(model, background_size=30, budget=256).fit(X).explain(X[:2])
print(exact, sampled, sep="\n")
Path("output").mkdir(exist_ok=True)
for kind in ("beeswarm", "importance", "interactions"):
    exact.plot(kind=kind).savefig(f"output/shap-{kind}.png", dpi=90)
exact.plot(kind="dependence", feature="age").savefig("output/shap-dependence.png", dpi=90)
sampled.plot().savefig("output/shap-waterfall.png", dpi=90)
