"""Describes the methods to the registry."""

from pellucid import ExplainerSpec, ReportUse, hookimpl

_VARIANCE = "Each bar shows how much the prediction varies as that column is set to its different values."
_PERMUTATION = (
    "Each bar shows how much worse the model gets when that column is shuffled. Columns that repeat each other can "
    "both look unimportant."
)


@hookimpl
def pellucid_explainers() -> list[ExplainerSpec]:
    return [
        ExplainerSpec(
            "ale",
            "pellucid_global.methods.ale:AccumulatedLocalEffects",
            question="How does a feature move the prediction, near the real data?",
            report=ReportUse(section="effects", rank=1),
        ),
        ExplainerSpec(
            "partial-dependence",
            "pellucid_global.methods.partial_dependence:PartialDependence",
            question="What does the model predict when a feature is set to a value?",
            report=ReportUse(section="effects"),
        ),
        ExplainerSpec(
            "pd-variance",
            "pellucid_global.methods.pd_variance:PartialDependenceVariance",
            question="Which features and pairs move the prediction most?",
            report=ReportUse(section="importance", max_rows=500, reading=_VARIANCE),
        ),
        ExplainerSpec(
            "permutation-importance",
            "pellucid_global.methods.permutation:PermutationImportance",
            question="Which features does the model need in order to be right?",
            labels="explain",
            report=ReportUse(section="importance", rank=1, reading=_PERMUTATION),
        ),
    ]


@hookimpl
def pellucid_results() -> list[str]:
    return ["pellucid_global.results.effects:Effect", "pellucid_global.results.effects:Effects"]
