"""Captions as the models see them: lower case, without punctuation, split at spaces."""

import unicodedata


def normalise(caption: str) -> str:
    """Letters, marks and digits of any script survive; everything else separates words."""
    text = unicodedata.normalize("NFC", caption).lower()
    kept = (c if unicodedata.category(c)[0] in "LMN" else " " for c in text)
    return " ".join("".join(kept).split())
