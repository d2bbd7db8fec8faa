"""Texts, whose words get the credit of their tokens' embeddings."""

from typing import Any

import numpy as np

from pellucid import ModelError, NetworkAdapter, OptionError, options
from pellucid.adapters import LayerModel, TextModel
from pellucid.data import Inputs
from pellucid_ig.inputs import embeddings


def texts_of(adapter: NetworkAdapter, X: Any, layer: Any) -> list[str] | None:
    """The strings of `X`, if its words can be credited. A model that splits texts itself may not show how."""
    text_model = TextModel.behind(adapter)
    strings = text_model.as_texts(X)
    if strings is None or text_model.tokenizer is not None:
        return strings
    if layer is not None and layer not in embeddings.names(adapter):
        return None
    try:
        text_model.words(strings[0])
    except ModelError:
        return None
    return strings


def embedding_layer(adapter: NetworkAdapter, layer: Any) -> tuple[str, ...]:
    """The layer to follow, in each of its calls."""
    layers = LayerModel.behind(adapter)
    if layer is None and layers.embedding() is None:
        raise OptionError("It is not clear which layer embeds the tokens. Name it with layer=...")
    layer = layer or layers.layer_name(layers.embedding())
    return layer if isinstance(layer, tuple) else (layer,)


def blanked(adapter: NetworkAdapter, tokens: Inputs, owners: np.ndarray, baseline: Any) -> Inputs:
    """One text's baseline, which has as many tokens as the text."""
    text_model = TextModel.behind(adapter)
    if text_model.tokenizer is not None:
        return tokens.replaced([np.where(owners < 0, tokens.arrays[0], _token(text_model.tokenizer, baseline))])
    if baseline is None:
        is_padded = len(text_model.words("")[1]) == len(owners)
        baseline = "" if is_padded else " ".join(["[UNK]"] * len(owners))
    return tokens.replaced([np.array(baseline, object).reshape(1)])


def _token(tokenizer: Any, baseline: Any) -> int:
    """The token that stands in for every word."""
    if baseline is None:
        baseline = tokenizer.pad_token or tokenizer.unk_token
    if isinstance(baseline, str) and baseline in tokenizer.get_vocab():
        return int(tokenizer.convert_tokens_to_ids(baseline))
    options.whole(0, len(tokenizer) - 1).verify(
        "For texts, baseline is a token such as '[MASK]', or its number, and", baseline
    )
    return int(baseline)
