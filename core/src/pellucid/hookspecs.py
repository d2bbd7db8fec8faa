"""What a plugin can offer. Its entry point, in the group `pellucid`, names a module with any of these hooks."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import attrs
import pluggy

if TYPE_CHECKING:
    import click

    from pellucid.adapters.base import Adapter

hookspec = pluggy.HookspecMarker("pellucid")
hookimpl = pluggy.HookimplMarker("pellucid")

CLASS_PATH = r"[\w.]+:\w+"
_SECTIONS = ("importance", "effects", "attribution", "rule", "advice", "more")

# What each capability is, and how a user gets it.
_REMEDIES = {
    "gradient": "gradients, which only PyTorch and TensorFlow/Keras models offer",
    "parameters": "gradients for parameters, which only PyTorch and TensorFlow/Keras models offer",
    "trees": "a tree ensemble that it can read: a decision tree, a forest or a gradient boosting",
    "trees inside": "a tree ensemble, alone or inside a pipeline or a wrapper. Use shap or kernel-shap",
    "smooth": "a model with a slope to follow, and trees and labels are flat. Use recourse",
    "classes": "a classifier: pass returns='logits', 'probabilities' or 'labels' to pellucid.adapt",
    "probabilities": "class probabilities: pass returns='logits' or 'probabilities' to pellucid.adapt",
}


def _words(value: str | Iterable[str]) -> frozenset[str]:
    return frozenset([value] if isinstance(value, str) else value)


@attrs.frozen(kw_only=True)
class ReportUse:
    """How the report uses a method.

    Attributes:
        section: "more" gives the method a part of its own. Each of "importance", "effects", "attribution", "rule" and
            "advice" shows one method, whose result must be of the type that Pellucid has for that question.
        rank: Within a section, the suitable method of the highest rank is tried first.
        options: For the explainer, such as those that bound its time.
        max_rows: The most rows to give a method that describes the model as a whole.
        reading: A sentence on how to read its result.
    """

    section: str = attrs.field(default="more", validator=attrs.validators.in_(_SECTIONS))
    rank: int = 0
    options: Mapping[str, Any] = attrs.Factory(dict)
    max_rows: int | None = None
    reading: str = ""


@attrs.frozen
class ExplainerSpec:
    """A light description of a method. Its code loads only on `registry.get`.

    Attributes:
        name: Its name in the registry.
        path: Its class, as "module:Class".
        question: What it answers.
        data: The kinds of data that it takes: any of "table", "image" and "text".
        needs: What the model must offer: any of "gradient", "parameters", "trees", "trees inside", "smooth",
            "classes" and "probabilities".
        inspects_model: Whether its constructor may refuse a model that offers all that. `registry.list` then tries it.
        labels: The steps that cannot do without the true answers `y`: any of "fit" and "explain".
        fit: Whether the report and the command line fit it on the data, unless they are told which data to fit on.
        sample_options: The options that the command line adds if it does, since that data may be large.
        report: How the report uses it, if it takes tables. With None, it is left out.
    """

    name: str = attrs.field(validator=attrs.validators.instance_of(str))
    path: str = attrs.field(validator=attrs.validators.matches_re(CLASS_PATH))
    question: str = attrs.field(default="", kw_only=True)
    data: frozenset[str] = attrs.field(default=frozenset({"table"}), converter=_words, kw_only=True)
    needs: frozenset[str] = attrs.field(default=frozenset(), converter=_words, kw_only=True)
    labels: frozenset[str] = attrs.field(
        default=frozenset(),
        converter=_words,
        validator=attrs.validators.deep_iterable(attrs.validators.in_(("fit", "explain"))),
        kw_only=True,
    )
    inspects_model: bool = attrs.field(default=False, kw_only=True)
    fit: bool = attrs.field(default=True, kw_only=True)
    sample_options: Mapping[str, Any] = attrs.field(factory=dict, kw_only=True, hash=False)
    report: ReportUse | None = attrs.field(factory=ReportUse, kw_only=True, hash=False)

    def suited(self, adapter: "Adapter") -> "Adapter":
        """The adapter in the form that this method uses."""
        return adapter.with_gradients() if self.needs & {"gradient", "parameters"} else adapter

    def objection(self, adapter: "Adapter") -> str | None:
        """Why the method cannot explain this model, or None if it can."""
        lacking = sorted(self.needs - self.suited(adapter).capabilities)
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


@hookspec
def pellucid_results() -> list[str]:  # type: ignore[empty-body]
    """Name the plugin's own result types as "module:Class", and any attrs classes that they hold, so that they save.

    A file knows them by the plugin's name and their own. It can make no other class, and import no other module.
    Each is also reachable as `pellucid.Name`, unless another has that name.
    """
