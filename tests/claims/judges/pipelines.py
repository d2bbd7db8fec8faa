"""What Pellucid explains of a `transformers` pipeline is what the pipeline predicts, whatever its settings.

The models are tiny and have random weights. The oracle is a call of the pipeline.
"""

import numpy as np
import tokenizers
import torch
import transformers
from PIL import Image

import pellucid
from claims.verdicts import Verdict

CLAIM = "the pipeline's own prediction"
_WORDS = ["good", "bad", "film", "plot", "the", "is", "very", "not", "dull", "fun"]
_TOKENS = ["[UNK]", "[PAD]", "[END]", "[CLS]", "[MASK]", "##ish", "##ly", *_WORDS]
_SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.7}
_MAX_TOKENS = 32


def judge(seed):
    rng = np.random.default_rng(seed)
    draw = (text_case, generation_case, photo_case, word_case)[seed % 4]
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        settings, holds = draw(rng)
    return [Verdict.of(CLAIM, f"{seed} {draw.__name__} {settings}", holds)]


def _some(rng, *choices):
    """Each of these settings with a chance of a third."""
    return {name: value for choice in choices if rng.random() < 1 / 3 for name, value in choice.items()}


def _tokenizer(rng):
    core = tokenizers.Tokenizer(tokenizers.models.WordPiece({token: n for n, token in enumerate(_TOKENS)}))
    core.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    core.post_processor = tokenizers.processors.TemplateProcessing("[CLS] $A", special_tokens=[("[CLS]", 3)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        pad_token="[PAD]",
        eos_token="[END]",
        mask_token="[MASK]",
        model_max_length=_MAX_TOKENS,
        padding_side=str(rng.choice(["left", "right"])),
        truncation_side=str(rng.choice(["left", "right"])),
    )


def _texts(rng, endings=("",)):
    return [" ".join(w + rng.choice(endings) for w in rng.choice(_WORDS, rng.integers(2, 8))) for _ in range(3)]


def _bert_config():
    return transformers.BertConfig(vocab_size=len(_TOKENS), intermediate_size=16, num_labels=3, **_SIZES)


def _agree(explained, expected):
    """Whether (rows, classes) probabilities are those in the pipeline's answers."""
    scores = [[entry["score"] for entry in sorted(answer, key=lambda entry: entry["label"])] for answer in expected]
    return np.isclose(explained, scores, atol=1e-4).all(axis=1)


class _Negating(transformers.TextClassificationPipeline):
    def preprocess(self, inputs, **settings):
        return super().preprocess(f"not {inputs}", **settings)


def text_case(rng):
    settings = _some(
        rng,
        {"max_length": int(rng.integers(3, 9))},
        {"truncation": True},
        {"add_special_tokens": False},
        {"padding": "max_length"},
        {"pipeline_class": _Negating},
    )
    model = transformers.BertForSequenceClassification(_bert_config()).eval()
    pipeline = transformers.pipeline("text-classification", model, tokenizer=_tokenizer(rng), top_k=None, **settings)
    texts = _texts(rng)
    adapter = pellucid.adapt(pipeline)
    return list(settings), _agree(adapter.probabilities(adapter.read(texts)), pipeline(texts))


def generation_case(rng):
    new_tokens = int(rng.integers(1, 6))
    lengths = [
        {"max_new_tokens": new_tokens},
        {"generation_config": transformers.GenerationConfig(max_new_tokens=new_tokens)},
        {"max_length": 12 + new_tokens},
    ]
    settings = lengths[rng.integers(3)] | _some(
        rng,
        {"prefix": "not very bad "},
        {"add_special_tokens": False},
        {"repetition_penalty": 3.0},
        {"num_beams": 3},
        {"no_repeat_ngram_size": 1},
    )
    config = transformers.GPT2Config(vocab_size=len(_TOKENS), bos_token_id=2, eos_token_id=2, **_SIZES)
    model = transformers.GPT2LMHeadModel(config).eval()
    tokenizer = _tokenizer(rng)
    # A continuation is kept as text, which cannot begin inside a word.
    model.generation_config.suppress_tokens = settings["suppress_tokens"] = [0, 1, 3, 4, 5, 6]
    pipeline = transformers.pipeline("text-generation", model, tokenizer=tokenizer, **settings)
    holds = []
    for prompt in _texts(rng):
        tokens = torch.tensor(pipeline(prompt, do_sample=False, return_tensors=True)[0]["generated_token_ids"])
        given = settings.get("prefix", "") + prompt
        start = len(tokenizer(given, add_special_tokens=settings.get("add_special_tokens", True))["input_ids"])
        with torch.no_grad():
            logs = model(tokens[None]).logits[0, start - 1 : -1].log_softmax(dim=1)
        expected = logs.gather(1, tokens[start:, None]).sum().item()
        adapter = pellucid.adapt(pipeline)
        holds.append(np.isclose(adapter.predict(adapter.read([prompt])).item(), expected, atol=1e-3))
    return list(settings)[:-1], holds


def photo_case(rng):
    config = transformers.ViTConfig(image_size=16, patch_size=8, intermediate_size=16, num_labels=3, **_SIZES)
    processor = transformers.ViTImageProcessor(size={"height": 16, "width": 16}, **_some(rng, {"do_normalize": False}))
    model = transformers.ViTForImageClassification(config).eval()
    pipeline = transformers.pipeline("image-classification", model, image_processor=processor)
    modes = rng.choice(["RGB", "RGBA", "LA", "L", "P", "CMYK", "1"], 3).tolist()
    photos = [Image.fromarray(rng.integers(256, size=(20, 24, 4), dtype=np.uint8)).convert(mode) for mode in modes]
    adapter = pellucid.adapt(pipeline)
    return modes, _agree(adapter.probabilities(adapter.read(photos)), pipeline(photos))


def word_case(rng):
    strategy = str(rng.choice(["first", "average", "max"]))
    model = transformers.BertForTokenClassification(_bert_config()).eval()
    model.config.id2label = {0: "B-A", 1: "B-B", 2: "B-C"}  # Each word is then a group of its own.
    tokenizer = _tokenizer(rng)
    pipeline = transformers.pipeline("token-classification", model, tokenizer=tokenizer, aggregation_strategy=strategy)
    adapter = pellucid.adapt(pipeline)
    holds = []
    for text in _texts(rng, ("", "ish", "ishly")):
        expected = pipeline(text)[-1]
        (probabilities,) = adapter.probabilities(adapter.read([{"text": text, "word": expected["start"]}]))
        is_same_label = "ABC"[probabilities.argmax()] == expected["entity_group"]
        holds.append(is_same_label and np.isclose(probabilities.max(), expected["score"], atol=1e-4))
    return strategy, holds
