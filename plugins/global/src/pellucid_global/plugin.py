"""Describes the methods to the registry."""

from pellucid import ExplainerSpec, hookimpl


@hookimpl
def pellucid_explainers() -> list[ExplainerSpec]:
    return [
        ExplainerSpec(
            "ale",
            "pellucid_global.ale:AccumulatedLocalEffects",
            question="How does a feature move the prediction, near the real data?",
        ),
        ExplainerSpec(
            "partial-dependence",
            "pellucid_global.partial_dependence:PartialDependence",
            question="What does the model predict when a feature is set to a value?",
        ),
        ExplainerSpec(
            "pd-variance",
            "pellucid_global.pd_variance:PartialDependenceVariance",
            question="Which features and pairs move the prediction most?",
        ),
        ExplainerSpec(
            "permutation-importance",
            "pellucid_global.permutation:PermutationImportance",
            question="Which features does the model need in order to be right?",
        ),
    ]
