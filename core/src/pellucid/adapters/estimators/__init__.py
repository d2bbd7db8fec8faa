"""What the adapters of scikit-learn, the boosters and Spark share."""

import lazy_loader

__getattr__, _, _ = lazy_loader.attach(__name__, ["offsets", "parameters", "retraining"])
