"""Opens a Hugging Face model as the pipeline of its task."""

from typing import Any

from pellucid import FileError
from pellucid.toolkit import describe_error, require

_TASKS = {
    "ForImageClassification": "image-classification",
    "ForSequenceClassification": "text-classification",
    "ForTokenClassification": "token-classification",
    "ForCausalLM": "text-generation",
    "LMHeadModel": "text-generation",
}


def pipeline(name: str) -> Any:
    """Code that comes with the model is never run."""
    transformers = require("transformers", "A Hugging Face model")
    try:
        kinds = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False).architectures or ["unknown kind"]
        task = next((task for ending, task in _TASKS.items() if ending in kinds[0]), None)
        if task is None:
            raise FileError(
                f"{name} is a {kinds[0]}. A classifier of images, texts or tokens is needed, or a generator."
            )
        return transformers.pipeline(task, name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        why = describe_error(error).splitlines()[0]
        raise FileError(f"{name} is no model file, and cannot be opened as a Hugging Face model. {why}") from error
