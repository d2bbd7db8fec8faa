"""The hooks. This module loads whenever methods are listed, so it imports next to nothing."""

import pellucid


@pellucid.hookimpl
def pellucid_explainers():
    return [
        pellucid.ExplainerSpec(
            "spread",
            "pellucid_spread.method:Spread",
            question="How far does the prediction spread when a column is redrawn?",
        ),
        pellucid.ExplainerSpec(
            "misses",
            "pellucid_spread.misses:MissFinder",
            question="By how much does the model miss each row?",
            labels="explain",
        ),
    ]


@pellucid.hookimpl
def pellucid_results():
    return ["pellucid_spread.misses:Misses"]


@pellucid.hookimpl
def pellucid_adapter(model):
    if not (hasattr(model, "forecast") or hasattr(model, "stumps_")):
        return None
    from pellucid_spread import adapters

    adapter = adapters.ForecastAdapter if hasattr(model, "forecast") else adapters.StumpsAdapter
    # With the names of its columns, the model gets them in its own order, whatever the user's is.
    return adapter(model, returns="values", feature_names=getattr(model, "feature_names_in_", None))
