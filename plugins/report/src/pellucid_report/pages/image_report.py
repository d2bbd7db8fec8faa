"""The report on an image classifier, from a folder with a folder for each class."""

import collections
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from pellucid import Adapter, DataError, ModelError, adapt
from pellucid.data import batches, photos
from pellucid.toolkit import format_list
from pellucid_report.analysis import examples
from pellucid_report.analysis.findings import Finding
from pellucid_report.analysis.quality import Answers
from pellucid_report.pages import charts
from pellucid_report.pages.page import Draft, Report
from pellucid_report.pages.quality_section import add_mistakes, add_overview
from pellucid_report.readers.photo_folders import class_of

MAX_SCORED = 2000
_PHOTOS_AT_ONCE = 32
_MAPPED_CLASSES = 4
_MAPPED_PHOTOS = 40  # Of each of those.
_MIN_MAPPED = 8
_MAP_SIDE = 28


def made(draft: Draft, adapter: Adapter, folder: str | os.PathLike[str], audit: bool) -> Report:
    found = photos.PhotoFolder.of(folder)
    draft.problems += [(f"{len(found.left_out):,} of the files", found.notice)] if found.left_out else []
    if adapter.preprocess is None or "probabilities" not in adapter.capabilities:
        raise ModelError(
            "A report on photos needs a classifier that knows how to prepare them: a Hugging Face model, or "
            "pellucid.adapt(model, returns='logits', preprocess=...)."
        )
    sampled = draft.sampled(len(found.paths), MAX_SCORED)
    paths, answers = _scored(draft, adapter, [found.paths[number] for number in sampled])
    names = [path.relative_to(Path(folder).expanduser()) for path in paths]
    draft.content["unit"] = "photos"
    if page := draft.too_few(len(paths)):
        return page
    answers = draft.disclosed(attrs.evolve(answers, truth=_true_classes(draft, names, answers.classes or ())))
    add_overview(draft, answers, "photos", len(found.paths))
    if draft.disclosure.shows_rows:
        cases = add_mistakes(draft, answers, [name.as_posix() for name in names])
        _add_maps(draft, adapter, paths, cases)
    with draft.part("where it looks"):
        _add_places(draft, adapter, paths, answers)
    if audit:
        with draft.part("the audit"):
            _add_audit(draft, adapter, paths, answers.classes)
    return draft.finished("examples.html")


def _scored(draft: Draft, adapter: Adapter, paths: Sequence[Path]) -> tuple[list[Path], Answers]:
    """The photos that can be read, and the model's answers for them."""
    draft.tell("predictions")
    readable, parts, refusals = [], [], []
    for chunk in batches.slices(len(paths), _PHOTOS_AT_ONCE):
        pictures = []
        for path in paths[chunk]:
            try:
                pictures.append(photos.upright(path))
                readable.append(path)
            except DataError as error:
                refusals.append(error)
        parts += [adapter.probabilities(pictures)] if pictures else []
    if not parts:
        raise refusals[0]
    if refusals:
        draft.problems.append((f"{len(refusals)} of the photos", str(refusals[0])))
    probabilities = np.vstack(parts)
    classes = adapter.class_labels(probabilities.shape[1])
    return readable, Answers(np.array(classes, object)[probabilities.argmax(axis=1)], probabilities, None, classes)


def _true_classes(draft: Draft, names: Sequence[Path], classes: Sequence[Any]) -> np.ndarray:
    folders = [name.parts[0] if len(name.parts) > 1 else None for name in names]
    labels: dict[Any, Any] = {
        folder: class_of(folder, classes) for folder in dict.fromkeys(folders) if folder is not None
    }
    if unknown := sorted(folder for folder, label in labels.items() if label is None):
        why = f"The folders {format_list(unknown)} name none of the model's classes, {format_list(classes, 5)}."
        draft.problems.append(("some true answers", f"{why} Rename them, or the classes with --classes."))
    return np.array([labels.get(folder) for folder in folders], object)


def _add_maps(draft: Draft, adapter: Adapter, paths: Sequence[Path], cases: Mapping[int, dict[str, Any]]) -> None:
    if not cases:
        return
    with draft.part("the maps of the mistakes"):
        method = "grad-cam" if "gradient" in adapter.with_gradients().capabilities else "shap"
        maps = draft.explainer(method, adapter).explain([paths[row] for row in cases])
        draft.content["case_result"] = maps
        for number, case in enumerate(cases.values()):
            case["picture"] = draft.picture(attrs.evolve(maps[number], ids=None), form="jpeg")


def _add_places(draft: Draft, adapter: Adapter, paths: Sequence[Path], answers: Answers) -> None:
    """The mean heat map of the commonest predicted classes."""
    explainer = draft.explainer("grad-cam", adapter, check=False)
    draft.content["recurring"] = []
    for label, count in collections.Counter(answers.predictions.tolist()).most_common(_MAPPED_CLASSES):
        if count < _MIN_MAPPED:
            break
        rows = np.flatnonzero(answers.predictions == label)[:_MAPPED_PHOTOS]
        maps = explainer.explain([paths[row] for row in rows], label).pixel_values()
        if len(shares := examples.heat_shares(maps)) >= _MIN_MAPPED:
            draft.findings += examples.crowded_place(label, shares)
            stride = max(1, max(shares.shape[1:]) // _MAP_SIDE)
            mean = shares.mean(axis=0)[stride // 2 :: stride, stride // 2 :: stride] * shares[0].size
            draft.content["recurring"].append(charts.heat(f"{len(shares)} photos taken for {label}", mean))


def _add_audit(draft: Draft, adapter: Adapter, paths: Sequence[Path], classes: Any) -> None:
    if draft.disclosure.aliases:  # The audit words its own findings.
        adapter = adapt(adapter, classes=classes)
    result = draft.explainer("dive", adapter).audit(list(paths))
    picture = draft.picture(result, form="png") if draft.disclosure.shows_rows else ""
    draft.content["audit"] = {"text": result.verdict(), "picture": picture, "result": result}
    draft.findings += [Finding("shortcut", direction.sentence(), "audit") for direction in result.shortcuts]
