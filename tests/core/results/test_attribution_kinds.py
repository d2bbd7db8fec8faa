"""Each kind of data has an attribution of its own, which the one name `Attribution` makes."""

import pickle

import numpy as np
import pytest

import pellucid
from pellucid.data import ImageLayout

INFO = pellucid.Info(method="test", options={}, seed=0, versions={}, rows=0, seconds=0)
KINDS = {
    pellucid.Attribution: ((2,), {"feature_names": ("a", "b")}),
    pellucid.ImageAttribution: ((8, 8), {"layout": ImageLayout.of((1, 8, 8)), "data": np.ones((1, 8, 8))}),
    pellucid.TextAttribution: ((1,), {"spans": (np.array([[0, 1]]),), "data": np.array(["a"], object)}),
    pellucid.SequenceAttribution: ((3, 2), {"variables": ("a", "b")}),
    pellucid.InputsAttribution: ((3,), {"shapes": {0: (1,), 1: (2,)}}),
}
DEFAULTS = dict.fromkeys(["layout", "spans", "shapes", "variables", "segments", "input_columns"])
DEFAULTS |= {"steps_last": False, "adds_up": True}


def made(kind, **more):
    shape, fields = KINDS[kind]
    ends = {"base_values": np.zeros((1, 1)), "predictions": np.ones((1, 1))}
    values = np.ones((1, *shape, 1))
    return pellucid.Attribution(info=INFO, values=values, output_names=("y",), space="score", **ends, **more | fields)


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_the_fields_decide_the_kind_and_it_lasts(kind):
    result = made(kind)
    copies = (
        made(kind, **DEFAULTS),
        result[:1],
        pellucid.from_json(result.to_json()),
        pickle.loads(pickle.dumps(result)),
    )
    assert {type(copy) for copy in (result, *copies)} == {kind}
    foreign = {name: default for name, default in DEFAULTS.items() if name not in KINDS[kind][1]}
    assert {name: getattr(result, name) for name in foreign} == foreign


def test_the_fields_of_two_kinds_are_refused():
    with pytest.raises(TypeError, match="variables"):
        made(pellucid.ImageAttribution, variables=("a",))


def test_a_method_of_another_kind_names_that_kind():
    with pytest.raises(AttributeError, match="SequenceAttribution"):
        made(pellucid.Attribution).by_lag()
