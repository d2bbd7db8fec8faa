import attrs
import numpy as np
import pytest
import threadpoolctl

import pellucid
from pellucid import OptionError
from support.helpers import Spy, method

X = np.random.default_rng(0).normal(size=(30, 2))


def first(x):
    return x[:, 0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bin": 3}, "no option 'bin'. Did you mean 'bins'"),
        ({"bins": 2.5}, "bins must be a whole number"),
        ({"seed": None}, "seed must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"progress": "yes"}, "progress must be"),
    ],
)
def test_options_are_validated_at_once(options, cause):
    with pytest.raises(OptionError, match=cause):
        method("ale", first, **options)


def test_options_are_frozen():
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        method("ale", first).bins = 0


def test_info_records_the_run():
    spy = Spy(first)
    explainer = method("ale", spy, seed=3, bins=5)
    explainer.explain(X)
    spy.batches.clear()
    info = explainer.explain(X).info
    assert (info.method, info.seed, info.options["bins"]) == ("ale", 3, 5)
    assert info["rows"] == sum(map(len, spy.batches))
    assert info.versions["pellucid"] == pellucid.__version__


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (None, False), (False, False)])
def test_quick_work_shows_a_bar_only_on_request(capsys, progress, shown):
    method("ale", first, progress=progress).explain(X)
    printed = capsys.readouterr()
    assert ("ale" in printed.err, printed.out) == (shown, "")


def test_long_work_shows_a_bar_by_default(capsys, monkeypatch):
    monkeypatch.setattr("pellucid.explainers.run._QUIET_SECONDS", 0)
    monkeypatch.setattr("pellucid_global.sweeps.by_model._MAX_ROWS", 50)
    method("ale", first).explain(X)
    assert "ale" in capsys.readouterr().err


def test_one_worker_means_one_thread():
    import torch

    def threads():
        return [torch.get_num_threads(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())]

    before = threads()
    result = method("partial-dependence", lambda x: np.full(len(x), max(threads())), n_jobs=1).explain(X)
    assert (result[0].values == 1).all()
    assert threads() == before


def test_a_rows_random_numbers_depend_on_it_and_the_seed_alone():
    def draw(seed, row):
        return method("ale", first, seed=seed).row_random(row).random()

    assert draw(0, X[0]) == draw(0, X[0].copy())
    assert len({draw(0, X[0]), draw(1, X[0]), draw(0, X[1])}) == 3
