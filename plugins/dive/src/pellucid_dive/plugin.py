"""Describes the methods to the registry."""

from pellucid import ExplainerSpec, hookimpl


@hookimpl
def pellucid_explainers() -> list[ExplainerSpec]:
    return [
        ExplainerSpec(
            "concepts",
            "pellucid_dive.methods.concepts:ConceptDiscovery",
            question="What does the network use for each class?",
            data={"image"},
            needs={"gradient", "probabilities"},
        ),
        ExplainerSpec(
            "dive",
            "pellucid_dive.methods.dive:DiVE",
            question="Which changes to an image would flip the classifier, and what does it lean on?",
            data={"image"},
            needs={"gradient", "probabilities"},
        ),
        ExplainerSpec(
            "progressive-exaggeration",
            "pellucid_dive.methods.exaggeration:ProgressiveExaggeration",
            question="How does an image look as the classifier grows surer of a class?",
            data={"image"},
            needs={"gradient", "probabilities"},
        ),
    ]


@hookimpl
def pellucid_results() -> list[str]:
    return [
        "pellucid_dive.results.audit:Audit",
        "pellucid_dive.results.direction:Direction",
        "pellucid_dive.results.audit:Shift",
        "pellucid_dive.results.concepts:Concept",
        "pellucid_dive.results.concepts:Concepts",
        "pellucid_dive.results.walk:Walk",
    ]
