"""Describes the method to the registry."""

from pellucid import ExplainerSpec, hookimpl


@hookimpl
def pellucid_explainers() -> list[ExplainerSpec]:
    return [
        ExplainerSpec(
            "integrated-gradients",
            "pellucid_ig.explainer:IntegratedGradients",
            question="What does each feature, pixel or word add to this prediction?",
            data={"table", "image", "text"},
            needs={"gradient"},
            report=None,
        )
    ]
