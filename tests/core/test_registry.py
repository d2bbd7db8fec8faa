import json
import textwrap

import pytest
import torch

import pellucid
from pellucid import registry
from support.helpers import python

HOOK = "from pellucid import ExplainerSpec, hookimpl\n@hookimpl\n"
BROKEN = {
    "missing": ("import no_such_package", "no_such_package"),
    "syntax": ("def (", "SyntaxError"),
    "exits": ("raise SystemExit(3)", "SystemExit"),
    "raises": (HOOK + "def pellucid_explainers(): raise RuntimeError('boom')", "boom"),
    "signature": (HOOK + "def pellucid_explainers(wrong): return []", "wrong"),
    "misspelt": (HOOK + "def pellucid_explainer(): return []", "unknown hook"),
    "aclash": (HOOK + "def pellucid_explainers(): return [ExplainerSpec('ale', 'a:B')]", "taken"),
    "junk": (HOOK + "def pellucid_explainers(): return ['ale']", "ExplainerSpec"),
}
STRANGER = """
    import attrs, click, pellucid

    class Doubler:
        pass

    @attrs.frozen(eq=False, repr=False)
    class DoublerAdapter(pellucid.Adapter):
        def call(self, batch):
            return 2 * batch[:, 0]

    @pellucid.hookimpl
    def pellucid_adapter(model):
        if model is print:
            raise RuntimeError("careless")
        return DoublerAdapter(model) if isinstance(model, Doubler) else None

    @pellucid.hookimpl
    def pellucid_explainers():
        return [pellucid.ExplainerSpec("late", "not_installed:Late")]

    @pellucid.hookimpl
    def pellucid_commands():
        return [click.Command("hello", callback=lambda: print("hello from a stranger"))]
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    sources = {name: source for name, (source, _) in BROKEN.items()} | {"stranger": textwrap.dedent(STRANGER)}
    for name, source in sources.items():
        (folder / f"{name}_plugin.py").write_text(source)
    info = folder / "others-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: others\nVersion: 1.0\n")
    lines = [f"{name} = {name}_plugin" for name in sources] + ["global = pellucid_global.plugin"]
    (info / "entry_points.txt").write_text("\n".join(["[pellucid]", *lines]))
    return folder


def test_broken_plugins_are_listed_with_their_errors_and_harm_no_other(site):
    code = """
        import json
        from pellucid import registry
        assert registry.get("ale").__module__ == "pellucid_global.methods.ale"
        print(json.dumps([[entry.name, entry.error] for entry in registry.list()]))
    """
    entries = json.loads(python(code, path=site))
    assert entries.count(["ale", None]) == 1
    errors = {name: error for name, error in entries if error}
    assert errors.keys() == BROKEN.keys()
    for name, (_, cause) in BROKEN.items():
        assert cause in errors[name]


def test_a_stranger_adds_an_adapter_and_a_command(site):
    code = """
        import sys, warnings, numpy as np, pellucid, stranger_plugin
        from pellucid import cli, registry
        adapter = pellucid.adapt(stranger_plugin.Doubler(), feature_names=["a"])
        print(registry.get("partial-dependence")(adapter).explain(np.array([[1.0], [3.0]]))["a"].values.ravel())
        with warnings.catch_warnings(record=True) as caught:
            print(type(pellucid.adapt(print)).__name__, caught[0].message)
        try:
            registry.get("late")
        except pellucid.PluginError as error:
            print(error)
        sys.argv = ["pellucid", "hello"]
        cli.main()
    """
    values, fallback, late, greeting = python(code, path=site).splitlines()
    assert values == "[2. 6.]"
    assert fallback.startswith("FunctionAdapter") and "careless" in fallback
    assert "'stranger'" in late and "not_installed" in late
    assert greeting == "hello from a stranger"


def test_listing_loads_nothing_heavy():
    code = "import sys, pellucid; print(pellucid.registry.list()); print(*sys.modules)"
    loaded = set(python(code).splitlines()[-1].split())
    assert "pellucid_global.plugin" in loaded
    assert not loaded & {"numpy", "torch", "tensorflow", "sklearn", "matplotlib", "pandas", "numba", "joblib"}


def test_the_command_line_lists_every_method():
    printed = python("import sys; from pellucid import cli; sys.argv = ['pellucid', 'list']; cli.main()")
    assert [line.split()[0] for line in printed.splitlines()[1:]] == [str(entry) for entry in registry.list()]


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(pellucid.PluginError, match="Did you mean 'partial-dependence'"):
        registry.get("partial_dependance")


def test_a_method_that_is_not_installed_names_its_plugin(monkeypatch):
    monkeypatch.delitem(registry.plugins().specs, "dive")
    with pytest.raises(pellucid.PluginError, match=r"pellucid-dive.*pip install"):
        registry.get("dive")


def test_listing_for_a_model_says_why_a_method_does_not_suit():
    def reasons(adapter):
        return {entry.name: entry.reason for entry in registry.list(adapter)}

    network = torch.nn.Linear(2, 2)
    assert reasons(pellucid.adapt(sum))["ale"] is None
    assert "gradients" in reasons(pellucid.adapt(sum, returns="logits"))["dive"]
    assert "returns='logits'" in reasons(network)["dive"]
    assert reasons(pellucid.adapt(network, returns="logits"))["dive"] is None
    with pytest.raises(pellucid.ModelError, match="dive needs gradients"):
        registry.get("dive")(pellucid.adapt(sum, returns="logits"))
