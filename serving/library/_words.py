"""The words by which a caption is filed and a text is looked up. They are part of the format."""

import re
import unicodedata

_FILLERS = {"a", "an", "and", "are", "at", "in", "is", "of", "on", "s", "the", "to", "with"}
# NLTK's stemmers would do better, but importing NLTK takes longer than all the rest of a search.
_ENDING = re.compile(r"(?<=...)(ing|ed|es|e|(?<!s)s)$")


def key_words(text: str) -> list[str]:
    """Each word that says something, once, without its case or its English ending."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold())
    return [*dict.fromkeys(_ENDING.sub("", word) for word in words if word not in _FILLERS)]
