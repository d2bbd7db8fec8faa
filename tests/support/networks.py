"""Small networks for the tests of the gradient methods."""

import torch
from torch import nn

WORDS = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    "a",
    "good",
    "bad",
    "film",
    "un",
    "##like",
    "##ly",
    "!",
    "<",
    ">",
    "b",
]


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments, **keywords):
        return self.function(*arguments, **keywords)


def perceptron(*widths, activation=nn.Tanh):
    torch.manual_seed(0)
    layers = [part for a, b in zip(widths, widths[1:], strict=False) for part in (nn.Linear(a, b), activation())]  # noqa: RUF007
    return nn.Sequential(*layers[:-1])


def keras_twin(model):
    """The same perceptron in Keras. Its layers are named by their positions in the torch one."""
    import keras

    layers = [
        keras.layers.Dense(layer.out_features, name=str(i))
        if isinstance(layer, nn.Linear)
        else keras.layers.Activation(type(layer).__name__.lower(), name=str(i))
        for i, layer in enumerate(model)
    ]
    twin = keras.Sequential([keras.Input((model[0].in_features,)), *layers])
    twin.set_weights([weight.detach().numpy().T for weight in model.parameters()])
    return twin


def text_classifier():
    """A tiny untrained BERT and its tokenizer."""
    import transformers

    tokenizer = transformers.BertTokenizer(vocab={word: number for number, word in enumerate(WORDS)})
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.BertConfig(vocab_size=len(WORDS), max_position_embeddings=16, initializer_range=0.5, **sizes)
    torch.manual_seed(0)
    return transformers.BertForSequenceClassification(config), tokenizer
