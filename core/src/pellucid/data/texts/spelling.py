"""When two texts are the same to a reader."""

import re
import unicodedata
from typing import Literal

_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")  # The soft hyphen, and marks without width.


def canonical_text(text: str, form: Literal["NFC", "NFKC"] = "NFKC") -> str:
    """The text in composed Unicode, with single plain spaces between its words and none at its ends."""
    return " ".join(unicodedata.normalize(form, _INVISIBLE.sub("", text)).split())
