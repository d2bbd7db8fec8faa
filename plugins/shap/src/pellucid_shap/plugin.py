"""Describes the methods to the registry."""

from pellucid import ExplainerSpec, hookimpl


@hookimpl
def pellucid_explainers() -> list[ExplainerSpec]:
    question = "What does each feature add to this prediction?"
    return [
        ExplainerSpec("kernel-shap", "pellucid_shap.kernel_shap:KernelShap", question=question),
        ExplainerSpec("tree-shap", "pellucid_shap.tree_shap:TreeShap", question=question, needs={"trees"}),
    ]
