"""Opens model files, and Hugging Face models. A file that could run code opens only if it is trusted."""

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pellucid import FileError, PellucidError
from pellucid.toolkit import describe_error, format_list, quietly, require
from pellucid_report.readers.models import hugging_face, xgboost_private

_TRUST = "If you trust where it came from, pass --trust (in Python, trust=True)."


def _pickled(path: Path, trust: bool) -> Any:
    """A pickle names the modules of its classes and functions. As for a script, those in the working folder count."""
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)  # It stays, since workers import them again.
    try:
        return require("joblib", "A pickle").load(path)
    except ModuleNotFoundError as error:
        raise FileError(
            f"{path} needs the module {error.name!r}. Install it, or run the command in the folder that holds it."
        ) from error
    except AttributeError as error:
        if not _is_missing_from_main(error):
            raise
        raise FileError(
            f"{path} needs code from the script or notebook that saved it. Move that code into a module, import it "
            f"from there, and save the model again. {describe_error(error)}"
        ) from error


def _is_missing_from_main(error: AttributeError) -> bool:
    """Some versions of pickle raise the failed lookup itself, and others a new error while they handle it."""
    return any(getattr(lookup, "obj", None) is sys.modules["__main__"] for lookup in (error, error.__context__))


def _skops(path: Path, trust: bool) -> Any:
    skops = require("skops.io", "A skops file")
    if (unknown := skops.get_untrusted_types(file=path)) and not trust:
        raise FileError(f"{path} holds {format_list(unknown)}, which skops does not know to be safe. {_TRUST}")
    return skops.load(path, trusted=unknown)


def _json(path: Path, trust: bool) -> Any:
    """Only CatBoost's has this key."""
    return (_catboost if b'"features_info"' in path.read_bytes() else _xgboost)(path, trust)


def _xgboost(path: Path, trust: bool) -> Any:
    """As the estimator that saved it, if one did: that stops at its best round, where a booster uses them all."""
    xgboost = require("xgboost", "An XGBoost file")
    booster = xgboost.Booster(model_file=path)
    kinds = {"classifier": xgboost.XGBClassifier, "regressor": xgboost.XGBRegressor, "ranker": xgboost.XGBRanker}
    kind = xgboost_private.estimator_kind(booster)
    if kind not in kinds:
        return booster
    estimator = kinds[kind](enable_categorical=True)
    estimator.load_model(path)
    return estimator


def _lightgbm(path: Path, trust: bool) -> Any:
    return require("lightgbm", "A LightGBM file").Booster(model_file=path)


def _catboost(path: Path, trust: bool) -> Any:
    """A model without classes opens as a regressor, which undoes the logarithm of a loss such as Poisson."""
    catboost = require("catboost", "A CatBoost file")
    form = "json" if path.suffix.lower() == ".json" else "cbm"
    model = catboost.CatBoost().load_model(str(path), form)
    is_blend = not model.get_metadata().get("params", "")  # A sum of models gives raw values, whatever its loss.
    if len(model.classes_) or is_blend:
        return model
    regressor = catboost.CatBoostRegressor()
    regressor.load_model(str(path), form)
    return regressor


def _keras(path: Path, trust: bool) -> Any:
    return require("keras", "A Keras file").saving.load_model(path, compile=False, safe_mode=False)


def _exported(path: Path, trust: bool) -> Any:
    with quietly():
        program = require("torch", "An exported program").export.load(path)
    first_input = next(node for node in program.graph.nodes if node.name in program.graph_signature.user_inputs)
    if isinstance(first_input.meta["val"].shape[0], int):
        raise FileError(
            f"{path} takes exactly {first_input.meta['val'].shape[0]} rows at once. Export it again with "
            "dynamic_shapes=[{0: torch.export.Dim('rows')}]."
        )
    return program.module()


# By ending: how to open it, and whether that can run code. torch.export's archives hold pickles, and Keras's hold
# functions to import, which its safe mode does not rule out.
_FORMATS: dict[str, tuple[Callable[[Path, bool], Any], bool]] = {
    **dict.fromkeys([".joblib", ".pkl", ".pickle"], (_pickled, True)),
    ".skops": (_skops, False),
    ".json": (_json, False),
    ".ubj": (_xgboost, False),
    **dict.fromkeys([".txt", ".lgb"], (_lightgbm, False)),
    ".cbm": (_catboost, False),
    ".keras": (_keras, True),
    ".pt2": (_exported, True),
}
_HUB_NAME = re.compile(r"[\w-][\w.-]*/[\w.-]+|[\w-]+")


def is_of_hugging_face(path: Path) -> bool:
    """Whether it is a model's folder, or can only be the name of one on the hub."""
    if path.exists():
        return path.is_dir()
    is_in_a_folder = len(path.parts) > 1 and path.parent.is_dir()
    return bool(_HUB_NAME.fullmatch(path.as_posix())) and path.suffix.lower() not in _FORMATS and not is_in_a_folder


def open_model(path: str | os.PathLike[str], *, trust: bool = False) -> Any:
    """The model in a file, whose ending says what it is; or the pipeline of a Hugging Face model's name or folder.

    `trust` allows formats that can run code when opened.
    """
    path = Path(path).expanduser()
    if is_of_hugging_face(path):
        return hugging_face.pipeline(path.as_posix())
    if path.suffix.lower() not in _FORMATS:
        raise FileError(f"Cannot tell the format of {path.name}. A model's file ends in {format_list(_FORMATS)}.")
    if not path.is_file():
        raise FileError(f"There is no file {path}.")
    load, runs_code = _FORMATS[path.suffix.lower()]
    if runs_code and not trust:
        raise FileError(f"Opening a {path.suffix} file can run any code that is in it. {_TRUST}")
    try:
        return load(path, trust)
    except PellucidError:
        raise
    except Exception as error:  # Each library has errors of its own, and a pickle can raise any.
        raise FileError(
            f"Cannot open {path} as a {path.suffix} model. {describe_error(error).splitlines()[0]}"
        ) from error
