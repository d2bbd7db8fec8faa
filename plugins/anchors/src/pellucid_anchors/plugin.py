"""Describes the methods to the registry."""

from pellucid import ExplainerSpec, ReportUse, hookimpl


@hookimpl
def pellucid_explainers() -> list[ExplainerSpec]:
    question = "Which {} are enough for this prediction?"
    return [
        ExplainerSpec(
            "anchor-tabular",
            "pellucid_anchors.methods.tables:AnchorTabular",
            question=question.format("conditions"),
            report=ReportUse(section="rule", options={"max_seconds": 30, "max_conditions": 6}),
        ),
        ExplainerSpec(
            "anchor-text", "pellucid_anchors.methods.texts:AnchorText", question=question.format("words"), data="text"
        ),
        ExplainerSpec(
            "anchor-image",
            "pellucid_anchors.methods.images:AnchorImage",
            question=question.format("regions"),
            data="image",
        ),
    ]


@hookimpl
def pellucid_results() -> list[str]:
    return [
        "pellucid_anchors.results.anchors:Anchor",
        "pellucid_anchors.results.anchors:Anchors",
        "pellucid_anchors.results.anchors:Condition",
    ]
