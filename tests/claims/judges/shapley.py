"""The claims of Shapley values on tables, against brute force on the model's own answers."""

import warnings

import numpy as np
from scipy import special

import pellucid
from claims import models
from claims.verdicts import Verdict
from support.helpers import method
from support.shapley import interventional

ROUNDING = 1e-4  # Of the outputs' size. Some libraries predict in float32, and a calibration magnifies that.
CONVERGED_ERROR = 4 * 0.05  # Four of the largest standard errors that count as converged.


def own_answer(case, space):
    """The model's answer on a scale, and a function that removes what the answer does not show of that scale."""
    model = case.model

    def shares(batch):
        return model.predict_proba(batch).astype(float)

    def centred(values):
        return values - values.mean(axis=-1, keepdims=True)

    def as_it_is(values):
        return values

    if case.task in ("value", "count"):
        transform = {"prediction": as_it_is, "log of the prediction": np.log}[space]
        return lambda batch: transform(model.predict(batch).astype(float))[:, None], as_it_is
    first = 1 if case.task == "two" else 0
    if space == "probability":
        return lambda batch: shares(batch)[:, first:], as_it_is
    if space == "log-odds":
        return lambda batch: special.logit(shares(batch)[:, first:]), as_it_is
    if space not in ("margin", "score"):
        raise KeyError(space)
    return lambda batch: centred(np.log(shares(batch))), centred


def of_values(name, case, result, rows, background):
    try:
        answer, shown = own_answer(case, result.space)
    except KeyError:
        yield Verdict.of("shap: explains the model's own answer", name, False)
        return
    truth = np.array([interventional(answer, rows[row : row + 1], background)[0] for row in range(len(rows))])
    answers = answer(rows)
    rounding = ROUNDING * max(np.abs(truth).max(), np.abs(answers).max())
    errors = np.abs(shown(result.values) - truth)
    totals = shown(result.base_values + result.values.sum(axis=1))
    yield Verdict.of("shap: explains the model's own answer", name, np.abs(totals - answers).max() <= rounding)
    yield Verdict.of("shap: gives Shapley values", name, result.info["exact"] or result.stderr is not None)
    if result.info["exact"]:
        yield Verdict.of("shap: exact", name, errors.max() <= rounding)
    elif result.stderr is not None and result.space not in ("margin", "score"):
        is_uncertain = (np.abs(truth) > rounding) & (result.stderr > rounding / 10) | (errors > rounding)
        claim = f"shap: within two standard errors, {result.info['algorithm']} algorithm"
        yield Verdict.of(claim, name, (errors <= 2 * result.stderr)[is_uncertain])
        if result.converged is not None:
            is_near = errors.max(axis=(1, 2)) <= CONVERGED_ERROR * np.abs(truth).max(axis=(1, 2)) + rounding
            yield Verdict.of("shap: converged", name, is_near[result.converged])
    if truth.shape[2] == 1:
        reasons = result.reasons(len(result.feature_names))
        positions = [result.feature_names.index(feature) for feature in reasons["feature"]]
        of_reasons = truth[reasons["row"].to_numpy(int), positions, 0]
        yield Verdict.of("shap: a reason speaks for the outcome", name, of_reasons > 1e-9 * rounding)


def of_unseen_category(name, explainer, rows, result):
    """It is named, it changes no scale, and it means what it does once cast to the training dtype."""
    levels = rows["category1"].cat.categories
    new = "Aarau" if isinstance(levels[0], str) else 4
    with_new = rows.assign(category1=rows["category1"].cat.add_categories(new))
    with_new.loc[rows.index[0], "category1"] = new
    with warnings.catch_warnings(record=True, action="always") as caught:
        unseen = explainer.explain(with_new)
    cast = explainer.explain(rows.assign(category1=rows["category1"].where(rows.index != rows.index[0])))
    yield Verdict.of("shap: the scale does not depend on the rows", name, unseen.space == result.space)
    yield Verdict.of("an unseen category is named", name, any(repr(new) in str(note.message) for note in caught))
    yield Verdict.of("an unseen category counts as missing", name, np.allclose(unseen.predictions, cast.predictions))


def verdicts(name, case, explainer, rows, background):
    result = explainer.fit(background).explain(rows)
    yield from of_values(name, case, result, rows, background)
    if case.takes_unseen:
        yield from of_unseen_category(name, explainer, rows, result)
    if rates := getattr(getattr(case.model, "steps", [[None]])[0][-1], "rates_", None):
        rates.update({tenths: -rate for tenths, rate in rates.items() if tenths > 0})
        yield from of_values(f"{name}, edited", case, explainer.explain(rows), rows, background)


def judge(seed):
    rng = np.random.default_rng(seed)
    is_wide = rng.random() < 0.15
    case = models.draw(rng, 12 if is_wide else rng.integers(3, 6))
    rows = case.X[-1:] if is_wide else case.X[-3:]
    background = case.X[: 24 if is_wide else rng.integers(1, 12)]
    answers_scale = "probability" if case.task in ("two", "three") else "prediction"
    choices = [("shap", {}), ("shap", {"space": answers_scale}), ("kernel-shap", {}), ("tree-shap", {})]
    kind, options = choices[rng.choice(4, p=[0.45, 0.3, 0.15, 0.1])]
    name = f"{seed}: {kind} {options} on {case.name}"
    try:
        explainer = method(kind, case.model, seed=seed, progress=False, **options)
        found = list(verdicts(name, case, explainer, rows, background))
    except (pellucid.PellucidError, ValueError) as error:
        may_refuse = kind == "tree-shap" and isinstance(error, pellucid.ModelError)
        return [] if may_refuse else [Verdict.of("shap: takes an ordinary model", f"{name}: {error!s:.90}", False)]
    if kind == "tree-shap":  # It is free to rescale, if it says so.
        found = [verdict for verdict in found if verdict.claim == "shap: exact" or "reason" not in verdict.claim]
        found = [verdict for verdict in found if verdict.claim != "shap: gives Shapley values"]
    return [*found, Verdict.of("shap: takes an ordinary model", name, True)]
