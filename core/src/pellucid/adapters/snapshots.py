"""Notices that a model was trained again or edited, at far less cost than asking it about data.

A snapshot lists the objects that a model is made of, and checksums of its numbers. Two snapshots that differ do not
prove that the answers do, and a function may read state that no snapshot reaches.
"""

import collections
import contextlib
import functools
import inspect
import math
import operator
import types
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import attrs
import numpy as np

from pellucid.data.batches import as_array, is_a, is_frame

_MAX_OBJECTS = 5000  # A function can reach a whole program.
_MAX_OPENED_ITEMS = 32  # In a longer list or dict, such as a forest's trees, only the containers are looked into.
_MAX_SUMMED_NUMBERS = 2**20  # Of one array. A larger one is sampled at even steps.
_SCALARS = (str, bytes, int, float, type(None), np.generic)
_CONTAINERS = (list, dict, set, np.ndarray)


class Checksum(NamedTuple):
    shape: tuple[int, ...]
    value: int


class _Items:
    """Equal while a container holds the very same objects. It keeps them alive, so that none can take another's id."""

    def __init__(self, items: Iterable[Any]) -> None:
        self.items = list(items)

    def __eq__(self, other: object) -> bool:
        is_as_long = isinstance(other, _Items) and len(other.items) == len(self.items)
        return is_as_long and all(map(operator.is_, self.items, other.items))  # type: ignore[attr-defined]


@attrs.frozen
class Snapshot:
    """Equal for a model that has not changed."""

    marks: list[Any]
    # Python reuses the id of an object that is gone, so the objects are kept alive.
    objects: list[Any] = attrs.field(eq=False, repr=False)

    @property
    def checksums(self) -> list[Checksum]:
        """Those of the model's arrays and weights alone. A copy of the model has the same."""
        return [mark for mark in self.marks if isinstance(mark, Checksum)]

    def __reduce__(self) -> tuple[Any, ...]:
        """Ids mean nothing in another process, so a copy equals no snapshot that is taken there."""
        return Snapshot, ([], [])


def snapshot(model: Any) -> Snapshot:
    """The present state of any model, or of the models that a function refers to."""
    marks: list[Any] = []
    visited: dict[int, Any] = {}
    pending = collections.deque([model])
    while pending and len(visited) < _MAX_OBJECTS:
        part = pending.popleft()
        if isinstance(part, _SCALARS):
            marks.append(repr(part))  # NaN does not equal itself, but its text does.
        elif id(part) not in visited:
            visited[id(part)] = part
            try:
                marks.append(_mark(part))
                pending.extend(_parts(part))
            except Exception:  # An object that cannot be looked into, such as a sparse tensor, counts by its identity.
                marks.append(id(part))
    return Snapshot(marks, list(visited.values()))


def _mark(part: Any) -> Any:
    """What tells one state of an object from another, apart from its parts."""
    if is_a(part, "torch", "Tensor") or (isinstance(part, np.ndarray) and part.dtype != object):
        return _checksum(part)
    if is_a(part, "keras", "Variable") or is_a(part, "tensorflow", "Variable"):
        return _checksum(np.asarray(part.numpy()))
    if is_a(part, "xgboost", "Booster"):
        return id(part), _xgboost_state(part)
    if is_a(part, "lightgbm", "Booster"):
        return id(part), part.num_trees(), part.best_iteration, part.lower_bound(), part.upper_bound()
    if is_a(part, "catboost", "CatBoost"):
        return id(part), _catboost_state(part)
    if isinstance(part, dict):
        return id(part), _Items([*part, *part.values()])
    if isinstance(part, list | tuple | set | np.ndarray):
        items = _Items(part.flat if isinstance(part, np.ndarray) else part)
        is_forest = items.items and hasattr(items.items[0], "tree_")
        return id(part), items, is_forest and list(map(_tree_state, items.items))
    return id(part), _tree_state(part)


def _tree_state(estimator: Any) -> int | None:
    """A tree of scikit-learn's keeps its nodes where no attribute shows them."""
    tree = getattr(estimator, "__dict__", {}).get("tree_")
    return tree and zlib.crc32(b"".join(array.tobytes() for array in (tree.feature, tree.threshold, tree.value)))


def _parts(part: Any) -> Iterable[Any]:
    if is_a(part, "keras", "Layer"):
        return part.weights
    if is_a(part, "torch.nn", "Module"):
        return [*part.parameters(), *part.buffers()]
    if is_a(part, "tensorflow", "Module"):
        return part.variables
    if isinstance(part, list | tuple | dict):
        items = part.values() if isinstance(part, dict) else part
        if len(part) <= _MAX_OPENED_ITEMS:
            return list(items)
        kinds = {kind for kind in set(map(type, items)) if issubclass(kind, _CONTAINERS)}
        return [item for item in items if type(item) in kinds] if kinds else ()
    if isinstance(part, types.MethodType):
        return [part.__self__]
    if isinstance(part, functools.partial):
        return [part.func, part.args, part.keywords]
    if isinstance(part, types.FunctionType):
        return _variables(part)
    opaque = is_frame(part) or is_a(part, "torch", "Tensor") or is_a(part, "keras", "Variable")
    if opaque or isinstance(part, type | types.ModuleType):
        return ()
    return list(getattr(part, "__dict__", {}).values())


def _variables(function: types.FunctionType) -> list[Any]:
    """The data and models that a function names. Other functions lead into whole libraries, and are left out."""
    named = inspect.getclosurevars(function)
    values = [*named.nonlocals.values(), *named.globals.values(), *(function.__defaults__ or ())]
    return [value for value in values if not isinstance(value, types.FunctionType)]


def _checksum(array: Any) -> Checksum:
    step = 1 + math.prod(array.shape) // _MAX_SUMMED_NUMBERS
    sample = array.flat[::step] if isinstance(array, np.ndarray) else as_array(array.reshape(-1)[::step])
    return Checksum(tuple(array.shape), zlib.crc32(sample.tobytes()))


def _xgboost_state(booster: Any) -> Any:
    """`load_model` replaces the trees in place. The margin of an empty row has a leaf of each of them in it."""
    state = [booster.num_boosted_rounds(), booster.attr("best_iteration")]
    with contextlib.suppress(ValueError):  # Linear boosters and untrained ones refuse this.
        empty = np.full((1, booster.num_features()), np.nan, np.float32)
        state.append(booster.inplace_predict(empty, predict_type="margin", validate_features=False).tobytes())
    return state


def _catboost_state(model: Any) -> Any:
    metadata = model.get_metadata()
    settings = [metadata.get(name, None) for name in ("model_guid", "binclass_probability_threshold")]
    return settings, model.tree_count_, model.get_scale_and_bias()
