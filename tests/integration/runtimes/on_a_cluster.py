"""What test_clusters.py runs for one back end. It prints what it finds."""

import contextlib
import os
import select
import signal
import socket
import tempfile
from pathlib import Path

import joblib
import numpy as np
import torch
from sklearn.ensemble import RandomForestRegressor
from torch import nn

import pellucid
from pellucid import registry
from pellucid.toolkit.differences import first_difference


@contextlib.contextmanager
def local_ray():
    """Ray on the loopback address, failing if any of its processes tries a web request."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
        socket.create_server(("127.0.0.1", 0)) as trap,
    ):
        # Without this file, Ray asks the clouds' metadata services where it runs, even with its statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        proxy = f"http://127.0.0.1:{trap.getsockname()[1]}"
        os.environ.update(HOME=home, http_proxy=proxy, https_proxy=proxy, no_proxy="127.0.0.1,localhost")
        os.environ.update(
            RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"
        )  # The latter: loopback only.
        import ray
        from ray.util.joblib import register_ray

        register_ray()
        with ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=10**8, _temp_dir=home):
            yield
        assert not select.select([trap], [], [], 0)[0], "Ray tried to reach another host"


def local_dask():
    from distributed import Client

    return Client(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0", host="127.0.0.1")


CLUSTERS = {"loky": contextlib.nullcontext, "dask": local_dask, "ray": local_ray}


class Watched:
    """A model that leaves a file whenever a copy of it arrives, and can kill one worker."""

    def __init__(self, folder, deadly=False):
        self.folder, self.deadly, self.home = Path(folder), deadly, os.getpid()

    def __setstate__(self, state):
        vars(self).update(state)
        if os.getpid() != self.home:
            os.close(tempfile.mkstemp(".copy", dir=self.folder)[0])

    def __call__(self, batch):
        if self.deadly and os.getpid() != self.home and not (self.folder / "killed").exists():
            (self.folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return batch[:, 0] * batch[:, 1] + batch[:, 2]


def cases(X):
    torch.manual_seed(0)
    images = np.random.default_rng(0).random((30, 8, 8), np.float32)
    net, seer = (nn.Sequential(nn.Flatten(), nn.Linear(width, 2)) for width in (3, 64))
    net, seer = (pellucid.adapt(module, returns="logits", batch_size=64) for module in (net, seer))
    reader = pellucid.adapt(lambda texts: ["good" in text for text in texts], returns="labels")
    yield registry.get("tree-shap")(RandomForestRegressor(3).fit(X, X[:, 0])), X
    yield registry.get("anchor-text")(reader), ["a good film", "no good", "dull", "so so"]
    yield registry.get("anchor-image")(seer, segmenter_options={"n_segments": 4}).fit(images), images[:4]
    yield registry.get("dive")(seer, epochs=1, count=2).fit(images), images[:4]
    seer.model[1].bias.data -= seer.model(torch.from_numpy(images)).mean(0).detach()  # Both sides need images.
    yield registry.get("progressive-exaggeration")(seer, epochs=1, filters=2).fit(images), images[:4]
    yield registry.get("counterfactual-rl")(net, max_steps=20, autoencoder=(nn.Identity(), nn.Identity())).fit(X), X[:6]
    names = "kernel-shap integrated-gradients similarity anchor-tabular recourse counterfactual cem"
    for name in [*names.split(), "counterfactual-proto", "pertinent-positive"]:
        yield registry.get(name)(net).fit(X, (X[:, 0] > 0) * 1), X[:6]


def main(backend, folder):
    X = np.random.default_rng(0).normal(size=(200, 3))

    def compared(explainer, rows):
        alone = explainer.explain(rows)
        with joblib.parallel_config(backend=backend, n_jobs=2):
            try:
                return first_difference(explainer.explain(rows), alone, 2e-3) or "same"
            except pellucid.WorkerError:
                return "WorkerError"

    with CLUSTERS[backend]():
        for explainer, rows in cases(X):
            print(f"checked {explainer.name}: {compared(explainer, rows)}")
        assert compared(registry.get("kernel-shap")(Watched(folder)).fit(X[:5]), X) == "same"
        print(f"checked copies of the model: {len(list(Path(folder).glob('*.copy')))}")
        print(f"checked a killed worker: {compared(registry.get('kernel-shap')(Watched(folder, True)).fit(X[:5]), X)}")
        assert (Path(folder) / "killed").exists()
