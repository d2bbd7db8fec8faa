"""What a plugin can offer. Its entry point, in the group `pellucid`, names a module with any of these hooks."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import attrs
import pluggy

if TYPE_CHECKING:
    import click

    from pellucid.adapters.base import Adapter

hookspec = pluggy.HookspecMarker("pellucid")
hookimpl = pluggy.HookimplMarker("pellucid")

# What each capability is, and how a user gets it.
_REMEDIES = {
    "gradient": "gradients, which only PyTorch and TensorFlow/Keras models offer",
    "parameters": "gradients for parameters, which only PyTorch and TensorFlow/Keras models offer",
    "trees": "a tree ensemble that it can read: a decision tree, a forest or a gradient boosting. Use kernel-shap",
    "smooth": "a model with a slope to follow, and trees and labels are flat. Use recourse",
    "classes": "a classifier: pass returns='logits', 'probabilities' or 'labels' to pellucid.adapt",
    "probabilities": "class probabilities: pass returns='logits' or 'probabilities' to pellucid.adapt",
}


def _words(value: str | Iterable[str]) -> frozenset[str]:
    return frozenset([value] if isinstance(value, str) else value)


@attrs.frozen
class ExplainerSpec:
    """A light description of a method. Its code, at `path` ("module:Class"), loads on `registry.get`."""

    name: str = attrs.field(validator=attrs.validators.instance_of(str))
    path: str = attrs.field(validator=attrs.validators.matches_re(r"[\w.]+:\w+"))
    question: str = attrs.field(default="", kw_only=True)
    data: frozenset[str] = attrs.field(default=frozenset({"table"}), converter=_words, kw_only=True)
    needs: frozenset[str] = attrs.field(default=frozenset(), converter=_words, kw_only=True)

    def objection(self, adapter: "Adapter") -> str | None:
        """Why the method cannot explain this model, or None if it can."""
        lacking = sorted(self.needs - adapter.capabilities)
        wanted = [_REMEDIES.get(need, f"the capability {need!r}, which this model lacks") for need in lacking]
        return "needs " + "; and ".join(wanted) if wanted else None


@hookspec
def pellucid_explainers() -> list[ExplainerSpec]:  # type: ignore[empty-body]
    """Describe the plugin's methods, without importing them."""


@hookspec(firstresult=True)
def pellucid_adapter(model: Any) -> "Adapter | None":
    """Return an adapter for `model`, or None if it is of another kind. `adapt` then applies the user's options."""


@hookspec
def pellucid_commands() -> "list[click.Command]":  # type: ignore[empty-body]
    """Return commands to add to the command line."""
