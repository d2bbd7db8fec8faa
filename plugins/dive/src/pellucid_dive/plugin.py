"""Describes the methods to the registry."""

from pellucid import ExplainerSpec, hookimpl


@hookimpl
def pellucid_explainers() -> list[ExplainerSpec]:
    return [
        ExplainerSpec(
            "dive",
            "pellucid_dive.explainer:DiVE",
            question="Which changes to an image would flip the classifier, and what does it lean on?",
            data={"image"},
            needs={"gradient", "probabilities"},
        ),
        ExplainerSpec(
            "progressive-exaggeration",
            "pellucid_dive.exaggeration.explainer:ProgressiveExaggeration",
            question="How does an image look as the classifier grows surer of a class?",
            data={"image"},
            needs={"gradient", "probabilities"},
        ),
    ]
