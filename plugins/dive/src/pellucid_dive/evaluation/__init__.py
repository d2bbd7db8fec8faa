"""The paper's measures of counterfactual images."""

import lazy_loader

__getattr__, _, _ = lazy_loader.attach(__name__, ["measures"])
