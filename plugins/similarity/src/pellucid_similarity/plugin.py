"""Describes the method to the registry."""

from pellucid import ExplainerSpec, hookimpl


@hookimpl
def pellucid_explainers() -> list[ExplainerSpec]:
    return [
        ExplainerSpec(
            "similarity",
            "pellucid_similarity.methods.similarity:GradientSimilarity",
            question="Which training examples does the model see as most like this one?",
            data={"table", "image", "text"},
            needs={"parameters"},
            labels="fit",
            report=None,
        )
    ]


@hookimpl
def pellucid_results() -> list[str]:
    return ["pellucid_similarity.results.neighbours:Neighbours", "pellucid_similarity.results.suspects:Suspects"]
