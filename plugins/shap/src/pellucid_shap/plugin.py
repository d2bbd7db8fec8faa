"""Describes the methods to the registry."""

from pellucid import ExplainerSpec, ReportUse, hookimpl


@hookimpl
def pellucid_explainers() -> list[ExplainerSpec]:
    question = "What does each feature add to this prediction?"
    return [
        ExplainerSpec(
            "kernel-shap",
            "pellucid_shap.kernel_shap:KernelShap",
            question=question,
            sample_options={"background_size": 50},
            report=ReportUse(section="attribution", options={"background_size": 25}),
        ),
        ExplainerSpec(
            "tree-shap",
            "pellucid_shap.tree_shap:TreeShap",
            question=question,
            needs={"trees"},
            fit=False,
            report=ReportUse(section="attribution", rank=1),
        ),
    ]
