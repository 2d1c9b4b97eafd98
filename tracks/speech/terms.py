"""Has names and terms spelled right: by a prompt for Whisper, and by a check of what it heard."""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from tracks.cues import Cue
from tracks.speech.recogniser import Word
from tracks.words import is_stop_word, letters

_NEAR = 10.0  # Seconds around a passage in which text on the screen may be spoken of.
_SCREEN_LETTERS = 400  # About half of the 223 tokens that Whisper takes as a prompt.
_PHRASE = re.compile(r"[^\W\d_]{3,}(?:[ .'-][^\W\d_]+)*")
_MOST_WORDS = 3  # In a term, and in what is heard for one.
_SHORTEST_TERM = 5  # Letters. Shorter terms resemble too many words.
_RESEMBLANCE = 0.6  # The share of letters that a misheard term has in common with the term.
_DOUBT = 0.7  # The probability below which a word may be part of a misheard term.
_MOST_TRIALS = 6  # For a passage. Each is one pass of Whisper's decoder.
_TERM_BONUS = 9.0  # The log of how many times likelier a term is because the user has named it.


def hint_for(
    context: str, screen: Sequence[Cue], start: float, end: float, is_rare: Callable[[str], bool]
) -> str:
    """Returns a prompt for Whisper: the terms on the screen in a span, and then the `context`.

    What appears meanwhile comes before what has stood all along, such as a menu. Of a prompt that
    is too long Whisper keeps the end, so the user's words go last.
    """
    near = [cue for cue in screen if cue.end > start - _NEAR and cue.start < end + _NEAR]
    near.sort(key=lambda cue: (not start - _NEAR < cue.start < end, cue.end - cue.start))
    terms: dict[str, str] = {}
    for term in (term for cue in near for term in _terms_in(cue.text, is_rare)):
        if sum(map(len, terms)) + 2 * len(terms) + len(term) > _SCREEN_LETTERS:
            break
        # A prompt in capitals would be answered in capitals. Acronyms are short.
        is_shouted = term.isupper() and len(term) > 5
        terms.setdefault(term.casefold(), term.capitalize() if is_shouted else term)
    parts = ", ".join(terms.values()), " ".join(context.split())
    # Without a full stop in its prompt, Whisper may write none.
    return " ".join(part + "." * part[-1].isalnum() for part in parts if part)


def _terms_in(text: str, is_rare: Callable[[str], bool]) -> Iterator[str]:
    """Yields labels of a few words, and rare words.

    Given prose, Whisper would skip what a speaker reads out. Given it in pieces, it would copy
    their commas.
    """
    for phrase in _PHRASE.findall(text):
        words = phrase.split()
        if 1 < len(words) <= _MOST_WORDS:
            yield phrase
        else:
            yield from (w for w in words if is_rare(w) and not _has_lost_a_space(w, is_rare))


def _has_lost_a_space(word: str, is_rare: Callable[[str], bool]) -> bool:
    """Small print is often read as "Theproject", and Whisper would spell it so too."""
    halves = ((word[:n], word[n:]) for n in range(1, len(word)) if word[1:].islower())
    return any(any(map(is_stop_word, two)) and not any(map(is_rare, two)) for two in halves)


def with_terms(
    words: Sequence[Word], context: str, log_probability: Callable[[Sequence[Word]], float]
) -> list[Word]:
    """Returns the words, with terms of `context` in place of those that were misheard for them.

    A prompt only nudges Whisper, which may still write "a tree load" for "hot reload". So a term
    is tried where doubted words resemble it, and kept if it fits the sound nearly as well.

    Args:
        log_probability: Whisper's, that the sound says these words.
    """
    trials = sorted(_resembling(words, context), key=lambda trial: -trial[0])[:_MOST_TRIALS]
    if not trials:
        return list(words)
    least = log_probability(words) - _TERM_BONUS
    scored = [
        (log_probability(_replaced(words, {run: term})), run, term) for _, run, term in trials
    ]
    chosen: dict[range, str] = {}
    for score, run, term in sorted(scored, key=lambda trial: -trial[0]):
        if score > least and not any(set(run) & set(other) for other in chosen):
            chosen[run] = term
    return _replaced(words, chosen)


def _resembling(words: Sequence[Word], context: str) -> Iterator[tuple[float, range, str]]:
    """Yields each run of doubted words that resembles a term: how much, the run and the term.

    The terms are the short items between the context's commas, stops and line ends.
    """
    items = (item.split() for item in re.split(r"[,;:\n]|[.!?](?!\w)", context))
    terms = {letters("".join(item)): " ".join(item) for item in items if len(item) <= _MOST_WORDS}
    for spelling, term in terms.items():
        runs = [
            (range(first, stop), letters("".join(word.text for word in words[first:stop])))
            for first in range(len(words) if len(spelling) >= _SHORTEST_TERM else 0)
            for stop in range(first + 1, min(first + _MOST_WORDS, len(words)) + 1)
        ]
        # The term itself stays, and so do a longer form of it, such as its plural, and a part.
        right = {
            n for run, said in runs if said.startswith(spelling) for n in run[: len(term.split())]
        }
        for run, said in runs:
            is_doubted = min(words[n].probability for n in run) < _DOUBT
            if is_doubted and right.isdisjoint(run) and said not in spelling:
                resemblance = difflib.SequenceMatcher(None, said, spelling).ratio()
                if resemblance >= _RESEMBLANCE:
                    yield resemblance, run, term


def _replaced(words: Sequence[Word], terms: dict[range, str]) -> list[Word]:
    """Returns the words with each run as its term, which keeps a capital and the punctuation."""
    result = list(words)
    for run, term in sorted(terms.items(), key=lambda entry: -entry[0].start):
        text = "".join(words[n].text for n in run)
        before, after = re.split(r"\w(?:.*\w)?", text, maxsplit=1)
        spelled = term[0].upper() + term[1:] if text[len(before)].isupper() else term
        whole = replace(words[run.start], end=words[run[-1]].end, text=before + spelled + after)
        result[run.start : run.stop] = [whole]
    return result
