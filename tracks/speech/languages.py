"""One code for each language, however a user, a file's name or a stream's tag spells it."""

import functools
import gettext
import re

# Where Whisper's code is not ISO 639-1's, or that standard has none.
_WHISPER_CODES = {"jv": "jw", "jw": "jw", "nb": "no", "fil": "tl", "haw": "haw", "yue": "yue"}
# Usual names that ISO 639 does not give.
_OTHER_NAMES = {"farsi": "fa", "mandarin": "zh", "cantonese": "yue", "punjabi": "pa"}
_OTHER_NAMES |= {"pashto": "ps", "filipino": "tl", "slovene": "sl", "flemish": "nl"}


def language_code(name: str | None) -> str | None:
    """Returns Whisper's code for a language's code, its English name or its own, or else None.

    >>> {language_code(name) for name in ("de", "ger", "deu", "de-AT", "German", "Deutsch")}
    {'de'}
    >>> [language_code(name) for name in ("Greek", "Brazilian Portuguese", "und", "part2")]
    ['el', 'pt', None, None]
    """
    import pycountry

    words = re.findall(r"[^\s_,()\[\]-]+", (name or "").casefold())
    if not words:
        return None
    if words[0] in _WHISPER_CODES:
        return _WHISPER_CODES[words[0]]
    fields = ("alpha_2", "alpha_3", "bibliographic")
    by_code = (getattr(pycountry.languages.get(**{f: words[0]}), "alpha_2", None) for f in fields)
    by_name = (_codes_by_name(native).get(word) for native in (False, True) for word in words)
    code = next(filter(None, by_code), None) or next(filter(None, by_name), None)
    return _WHISPER_CODES.get(code, code) if code else None


@functools.cache
def _codes_by_name(native: bool) -> dict[str, str]:
    """By the main word of each English name, or of the name that a language has for itself."""
    import pycountry

    codes = {}
    for language in pycountry.languages:
        if code := getattr(language, "alpha_2", None):
            name = getattr(language, "inverted_name", language.name)  # "Greek, Modern (1453-)"
            if native:
                names = gettext.translation(
                    "iso639-3", pycountry.LOCALES_DIR, [code], fallback=True
                )
                name = names.gettext(name)
            codes[re.split(r" ?[,(;]", name)[0].casefold()] = code
    return codes | _OTHER_NAMES
