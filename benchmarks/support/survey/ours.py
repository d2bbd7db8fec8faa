"""Our side of the survey. Options are the defaults, or else the peer's settings."""

import functools

import pellucid
from benchmarks.support.files import kept, output
from benchmarks.support.survey import workloads as work
from benchmarks.support.survey.workloads import Case, tables
from pellucid import registry

FRAMES = ("pandas", "array", "polars")
# For each method on tables: how many training rows it is fitted on, and its options.
SETTINGS = {
    "tree-shap": (0, {}),
    "shap": (100, {}),
    "kernel-shap": (work.BACKGROUND_ROWS, {}),
    "ale": (0, {}),
    "partial-dependence": (0, {}),
    "pd-variance": (0, {}),
    "permutation-importance": (0, {"repeats": 5}),
    "anchor-tabular": (work.TRAINING_ROWS, {}),
    "recourse": (work.TRAINING_ROWS, {}),
    "counterfactual-rl": (work.TRAINING_ROWS, {}),
    "counterfactual": (work.TRAINING_ROWS, {}),
    "cem": (work.TRAINING_ROWS, {}),
    "counterfactual-proto": (work.TRAINING_ROWS, {}),
    "pertinent-positive": (work.TRAINING_ROWS, {}),
    "integrated-gradients": (0, {"steps": 50}),
    "similarity": (500, {}),
}
ON_NETWORKS = list(SETTINGS)[-6:]
GLOBAL = ("ale", "partial-dependence", "pd-variance", "permutation-importance")


def arguments_of(name):
    return {"features": list(range(work.CURVES))} if name in ("partial-dependence", "pd-variance") else {}


def on_table(name, case):
    train, y, test, y_test = work.rows(case)
    fitted_rows, options = SETTINGS[name]
    is_network = name in ON_NETWORKS
    model = pellucid.adapt(work.torch_perceptron(case.width), returns="logits") if is_network else work.booster(case)
    explainer = registry.get(name)(model, progress=False, **options)
    if fitted_rows:  # With labels, the counterfactual methods would train the model again, which no peer does.
        explainer.fit(train[:fitted_rows], y[:fitted_rows] if name == "similarity" else None)
    if name == "permutation-importance":
        return lambda rows: explainer.explain(test[rows], y_test[rows])
    return lambda rows: explainer.explain(test[rows], **arguments_of(name))


def on_pictures(name, case):
    model = pellucid.adapt(work.convolutional(), returns="logits")
    train, _, test, _ = work.pictures()
    explainer = registry.get(name)(model, progress=False)
    if name != "grad-cam":
        path = kept(f"survey {name}", functools.partial(fitted_and_saved, explainer, work.padded(train)))
        explainer = pellucid.load(path, model)
    images = work.padded(test)
    return lambda rows: explainer.explain(images[rows])


def fitted_and_saved(explainer, images):
    path = output(f"survey-{explainer.name}.pellucid")
    explainer.fit(images).save(path)
    return path


def anchor_image(case):
    explainer = registry.get("anchor-image")(
        pellucid.adapt(work.picture_model(), returns="probabilities"), progress=False
    )
    images = work.coloured_pictures()
    return lambda rows: explainer.explain(images[rows])


def anchor_text(case):
    model, texts = work.reviews()
    explainer = registry.get("anchor-text")(model, progress=False)
    return lambda rows: explainer.explain(texts[rows])


def cases_of(name):
    if name == "counterfactual-rl":  # Each case trains a policy.
        return [Case("narrow", "pandas")]
    return tables(*FRAMES) if name in ON_NETWORKS else tables(*FRAMES, "pipeline")


PICTURES = [Case("pictures", "array")]
METHODS = {
    **{name: (functools.partial(on_table, name), cases_of(name), 100 if name in GLOBAL else 1) for name in SETTINGS},
    **{
        name: (functools.partial(on_pictures, name), PICTURES, 1)
        for name in ("grad-cam", "dive", "progressive-exaggeration")
    },
    "anchor-image": (anchor_image, PICTURES, 1),
    "anchor-text": (anchor_text, [Case("texts", "list")], 1),
}


def timings(method, first_call_only):
    return work.timings(*METHODS[method], first_call_only=first_call_only, is_peer=False)
