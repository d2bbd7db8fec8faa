"""Describes the methods to the registry."""

from pellucid import ExplainerSpec, ReportUse, hookimpl


@hookimpl
def pellucid_explainers() -> list[ExplainerSpec]:
    question = "What does each feature add to this prediction?"
    return [
        ExplainerSpec(
            "shap",
            "pellucid_shap.methods.automatic:Shap",
            question=question,
            data={"table", "image", "text"},
            report=ReportUse(section="attribution"),
        ),
        ExplainerSpec(
            "kernel-shap",
            "pellucid_shap.methods.kernel_shap:KernelShap",
            question=question,
            data={"table", "image", "text"},
            sample_options={"background_size": 50},
            report=None,
        ),
        ExplainerSpec(
            "tree-shap",
            "pellucid_shap.methods.tree_shap:TreeShap",
            question=question,
            needs={"trees inside"},
            inspects_model=True,
            fit=False,
            report=None,
        ),
    ]
