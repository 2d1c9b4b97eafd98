"""Recognises a film's regular characters where a caption calls them something else.

A small captioner calls one rabbit "a character", "a bear" and "a gorilla". The other captions and
the user's notes say who is in the film, and SigLIP says which of them a scene shows.
"""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from preprocessing.vectors import unit
from tracks.cues import Cue
from tracks.descriptions.characters import subject_of
from tracks.scenes.maker import scene_of

_BEINGS, _THINGS = ("person", "animal"), ("place", "object", "plant")
_FEWEST_SCENES = 2  # In which a noun is the subject, for it to be a regular character.
# Cosines. A noun that is this near to one of _BEINGS, as "character" is, says little.
_VAGUE = 0.92
# By how much a regular must fit a scene better than the caption's own noun. Two animals that are
# both in view differ by less.
_MARGIN, _MARGIN_IF_VAGUE = 0.02, -0.005


def recognised(
    scenes: Sequence[Cue], given: Iterable[str], embed: Callable[[Sequence[str]], np.ndarray]
) -> Iterator[Cue]:
    """Yields the scenes, with a regular's noun as the subject of each that shows that regular.

    Args:
        given: The nouns of the characters that the user has named.
        embed: Returns the unit vectors of texts, in the space of the scenes' vectors.
    """
    vector = functools.cache(lambda text: embed([text])[0])

    def is_being(noun: str) -> bool:
        return max(_BEINGS + _THINGS, key=functools.partial(likeness, noun)) in _BEINGS

    def is_vague(noun: str) -> bool:
        return max(likeness(noun, being) for being in _BEINGS) > _VAGUE

    def likeness(noun: str, other: str) -> float:
        return float(vector(_with_article(noun)) @ vector(_with_article(other)))

    subjects = [None if scene.edited else subject_of(scene.text) for scene in scenes]
    counts = Counter(subject.noun for subject in subjects if subject)
    frequent = (noun for noun, count in counts.items() if count >= _FEWEST_SCENES)
    regulars = [*given, *(noun for noun in frequent if is_being(noun) and not is_vague(noun))]
    for scene, subject in zip(scenes, subjects, strict=True):
        absent = [noun for noun in regulars if noun not in scene.text]
        if subject and absent and "vectors" in scene.details and is_being(subject.noun):
            seen = unit(scene_of(scene).frames.mean(0))
            fits = {noun: vector(_with_article(noun)) @ seen for noun in (*absent, subject.noun)}
            best = max(absent, key=fits.__getitem__)
            margin = _MARGIN_IF_VAGUE if is_vague(subject.noun) else _MARGIN
            phrase = _with_article(" ".join((*subject.adjectives, best))) + subject.attire
            text = phrase + scene.text[subject.span[1] :]
            # The whole sentence must fit better too: a dog in the kitchen is not the cook.
            if fits[best] - fits[subject.noun] > margin and (
                vector(text) @ seen > vector(scene.text) @ seen
            ):
                scene = replace(scene, text=text)
        yield scene


def _with_article(words: str) -> str:
    return f"{'an' if words[0] in 'aeiou' else 'a'} {words}"
