"""Our plugins use only what a stranger's can, and a stranger's can do what ours do."""

import ast
import importlib
import re
import shutil

import attrs
import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier

import pellucid
from pellucid.discovery import plugins
from pellucid.testing import check_adapter
from support.helpers import ROOT, python

PUBLIC = ["pellucid", *(f"pellucid.{name}" for name in ("data", "adapters", "toolkit", "plots", "testing"))]
EXAMPLE = ROOT / "examples" / "outside_plugin"


def public_names(module):
    """Those of `pellucid` include the result types of all plugins."""
    return dir(pellucid) if module == "pellucid" else importlib.import_module(module).__all__


def imports(path):
    """Each module of Pellucid's that a file imports, with the name that it takes from it, if any."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names if alias.name.startswith("pellucid"))
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("pellucid"):
            yield from ((node.module, alias.name) for alias in node.names)


@pytest.mark.parametrize(
    "package", [*sorted(ROOT.glob("plugins/*/src/pellucid_*")), EXAMPLE / "pellucid_spread"], ids=lambda path: path.name
)
def test_a_plugin_imports_only_public_names_of_the_core(package):
    for path in package.rglob("*.py"):
        for module, name in imports(path):
            if module.partition(".")[0] != package.name:
                assert module in PUBLIC, f"{path} imports {module}"
                public = name in (None, "__version__", *public_names(module))
                assert public or f"{module}.{name}" in PUBLIC, f"{path} imports {name} from {module}"


@pytest.mark.parametrize("module", PUBLIC)
def test_every_public_name_exists_and_is_in_the_manual(module):
    pages = "".join((ROOT / "docs" / f"{page}.md").read_text() for page in ("api", "api-plugins", "models"))
    for name in public_names(module):
        getattr(importlib.import_module(module), name)
        assert re.search(rf"(?:{module}|pellucid_\w+)\.{name}\b|`{name}`", pages), name


def installed(folder, name, module):
    """Make a plugin in `folder` discoverable."""
    (about := folder / f"{name}-1.dist-info").mkdir()
    (about / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    (about / "entry_points.txt").write_text(f"[pellucid]\n{name} = {module}\n")
    return folder


@pytest.fixture
def site(tmp_path):
    shutil.copytree(EXAMPLE / "pellucid_spread", tmp_path / "site" / "pellucid_spread")
    return installed(tmp_path / "site", "spread", "pellucid_spread.plugin")


def test_the_example_plugin_passes_its_own_checks(site):
    python((EXAMPLE / "check.py").read_text(), path=site)


NAMESAKE = """
import attrs, pellucid

@attrs.frozen(eq=False, repr=False, kw_only=True)
class Importance(pellucid.Result):
    word: str

    def headline(self):
        return self.word

    def frame_columns(self):
        return {"word": [self.word]}

@attrs.frozen(eq=False, repr=False, kw_only=True)
class Undeclared(Importance):
    pass

@attrs.frozen(eq=False, repr=False, kw_only=True)
class Remark(Importance):
    pass

Anchors = Remark

@pellucid.hookimpl
def pellucid_results():
    return ["namesake:Importance", "namesake:Remark", "namesake:Anchors"]
"""


def test_a_result_may_share_a_name_and_its_file_names_its_plugin(tmp_path):
    (installed(tmp_path, "twin", "namesake") / "namesake.py").write_text(NAMESAKE)
    saving = """
        import sys, numpy as np, pellucid, namesake
        ours = pellucid.registry.get("pd-variance")(lambda x: x[:, 0]).explain(np.eye(3))
        theirs = namesake.Importance(info=ours.info, word="mine")
        for result in (ours, theirs):
            result.save(sys.argv[1])
            assert type(pellucid.load(sys.argv[1])) is type(result)
        assert pellucid.Importance is type(ours) and pellucid.Remark is namesake.Remark
        try:
            namesake.Undeclared(info=ours.info, word="").to_json()
        except pellucid.FileError as error:
            print(error)
    """
    opening = """
        import sys, pellucid
        try:
            print(pellucid.load(sys.argv[1]))
        except pellucid.FileError as error:
            print(error)
    """
    file = tmp_path / "result.pellucid"
    assert 'pellucid_results, as "namesake:Undeclared"' in python(saving, file, path=tmp_path)
    assert python(opening, file, path=tmp_path).startswith("mine")
    assert "of the plugin 'twin', which is not installed" in python(opening, file)


def test_a_namesake_takes_the_place_of_no_result_of_ours(tmp_path):
    (installed(tmp_path, "a-twin", "namesake") / "namesake.py").write_text(NAMESAKE)
    code = "import sys, pellucid; print(pellucid.Anchors.__module__, type(pellucid.load(sys.argv[1])).__module__)"
    old_file = ROOT / "tests" / "integration" / "saved" / "format-1" / "anchor-text.pellucid"
    assert python(code, old_file, path=tmp_path).split() == ["pellucid_anchors.results.anchors"] * 2


def test_each_plugin_exports_its_result_types():
    assert len(plugins().result_paths) > 10
    for plugin, name in plugins().result_paths:
        assert getattr(importlib.import_module(f"pellucid_{plugin}"), name) is getattr(pellucid, name)
    with pytest.raises(AttributeError, match="no installed plugin"):
        _ = pellucid.Ankers


def test_the_report_says_which_method_lacks_labels(site):
    code = """
        import numpy as np
        from pellucid_report import report
        print(report(lambda x: x[:, 0], np.random.default_rng(0).normal(size=(30, 2)), rows=[0]).problems)
    """
    assert python(code, path=site).startswith("(('misses', 'It needs the true answers.")


LEARNER = """
import attrs, pellucid

@attrs.frozen(eq=False, kw_only=True)
class Forgetful(pellucid.TableExplainer):
    def fit(self, X, y=None):
        return super().fit(X).keep({"rows": len(X)})

    def explain(self, X):
        return self.matched().predict(X).item(), self.fitted["rows"]

@attrs.frozen(eq=False, kw_only=True)
class Learner(Forgetful):
    def dump(self):
        return self.fitted

    def restore(self, saved):
        self.keep(saved)

@pellucid.hookimpl
def pellucid_explainers():
    names = "Learner", "Forgetful"
    return [pellucid.ExplainerSpec(name.lower(), f"learner:{name}", question="?", data={"table"}) for name in names]
"""


def test_a_record_is_saved_with_the_fitted_columns_or_not_at_all(tmp_path):
    (tmp_path / "learner.py").write_text(LEARNER)
    installed(tmp_path, "learner", "learner")
    code = f"""
import pandas, pellucid, pytest
model = lambda rows: rows.to_numpy() @ [1, -1]
X = pandas.DataFrame({{"a": [5.0, 0.0], "b": [2.0, 0.0]}})
path = {str(tmp_path / "saved.pellucid")!r}
pellucid.registry.get("learner")(model).fit(X).save(path)
print(pellucid.load(path, model).explain(X[["b", "a"]][:1]))
with pytest.raises(pellucid.FileError, match="must define dump and restore"):
    pellucid.registry.get("forgetful")(model).fit(X).save(path)
"""
    assert python(code, path=tmp_path).strip() == "(3.0, 2)"


def test_a_saved_explainer_names_its_absent_plugin(site, tmp_path):
    path = tmp_path / "explainer.pellucid"
    python(f"from pellucid import registry; registry.get('spread')(lambda x: x).save({str(path)!r})", path=site)
    with pytest.raises(pellucid.PluginError, match="'spread' of the plugin 'spread'"):
        pellucid.load(path, lambda x: x)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda trees: {"link": "share"}, "does not lead"),
        (lambda trees: {"slope": 2.0}, "does not lead"),
        (lambda trees: {"link": "logit"}, "link must be"),
        (lambda trees: {"cover": trees.cover * (trees.left < 0)}, "cover is not the sum"),
    ],
)
def test_the_suite_finds_a_readers_mistakes_that_leave_the_sum_right(mistake, message):
    X = np.random.default_rng(0).normal(size=(40, 2))
    adapter = pellucid.adapt(GradientBoostingClassifier(n_estimators=3).fit(X, X[:, 0] > X[:, 1]))
    trees = adapter.trees()
    misreading = attrs.evolve(adapter, reader=lambda model, first: attrs.evolve(trees, **mistake(trees)))
    with pytest.raises(AssertionError, match=message):
        check_adapter(misreading, X, skip=["workers"])
