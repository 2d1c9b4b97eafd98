"""Text as the terms whose repetition shows that a topic goes on."""

import re
import unicodedata

# Thai and Lao, Myanmar, Khmer, kana and Han are written without spaces.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff"
_MARKS = "\u0300-\u036f\u0900-\u0963\u0966-\u0dff"  # Accents and Indic vowels, which `\w` lacks.
_LETTER = rf"(?:(?![{_UNSPACED}])[\w{_MARKS}])"
WORD = re.compile(rf"(?P<unspaced>[{_UNSPACED}]+)|{_LETTER}+(?:['\u2019-]{_LETTER}+)*")
_STEM = 6  # Letters. Truncation is a crude stemmer, but one for every language.
_STOP_WORDS = """a about above actually after again all almost already also although always am an
and another any anything are around as at away back basically be because been before being below
between bit both but by called came can cannot come comes could did different do does doing done
down during each either else enough even ever every everything example few first for from get gets
getting give go goes going gonna good got great had has have having he hello her here him his how
however i if in inside instead into is it its itself just kind know last later less let like little
look looking looks lot made make makes making many may maybe me mean means might more most much must
my need never new next no not now of off oh ok okay on once one ones only or other others our out
over own please pretty probably put quite rather really right said same say says see she should
since so some something sometimes sort still such sure take takes talk talking tell than thank
thanks that the their them then there these they thing things think this those though three through
time to today together too try two uh um under until up upon us use used uses using very want wanna
was way we welcome well went were what whatever when where whether which while who whom whose why
will with within without would yeah yes yet you your"""
STOP_WORDS = frozenset(_STOP_WORDS.split())


def terms(text: str) -> list[str]:
    """Returns the stems of the content words, and character bigrams where there are no spaces.

    >>> terms("We're baking the loaves' crusts"), terms("\u65e5\u672c\u8a9e")
    (['baking', 'loave', 'crust'], ['\u65e5\u672c', '\u672c\u8a9e'])
    """
    found = []
    for match in WORD.finditer(unicodedata.normalize("NFKC", text).casefold()):
        word = re.split("['\u2019]", match[0])[0]
        if match["unspaced"]:
            found += [word[n : n + 2] for n in range(max(1, len(word) - 1))]
        elif len(word) > 1 and word not in STOP_WORDS and not re.search("n['\u2019]t$", match[0]):
            found.append(word.removesuffix("s")[:_STEM])
    return found
