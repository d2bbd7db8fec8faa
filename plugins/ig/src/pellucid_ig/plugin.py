"""Describes the methods to the registry."""

from pellucid import ExplainerSpec, hookimpl


@hookimpl
def pellucid_explainers() -> list[ExplainerSpec]:
    return [
        ExplainerSpec(
            "integrated-gradients",
            "pellucid_ig.methods.integrated_gradients:IntegratedGradients",
            question="What does each feature, pixel or word add to this prediction?",
            data={"table", "image", "text"},
            needs={"gradient"},
            report=None,
        ),
        ExplainerSpec(
            "grad-cam",
            "pellucid_ig.methods.grad_cam:GradCam",
            question="Where in this image did the network look?",
            data={"image"},
            needs={"gradient"},
            report=None,
        ),
    ]


@hookimpl
def pellucid_results() -> list[str]:
    return ["pellucid_ig.results.faithfulness:Faithfulness"]
