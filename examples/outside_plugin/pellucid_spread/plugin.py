"""The hooks. This module loads whenever methods are listed, so it imports next to nothing."""

import pellucid


@pellucid.hookimpl
def pellucid_explainers():
    question = "How far does the prediction spread when a column is redrawn?"
    return [pellucid.ExplainerSpec("spread", "pellucid_spread.method:Spread", question=question)]


@pellucid.hookimpl
def pellucid_adapter(model):
    if not hasattr(model, "forecast"):
        return None
    from pellucid_spread.method import ForecastAdapter

    return ForecastAdapter(model)
