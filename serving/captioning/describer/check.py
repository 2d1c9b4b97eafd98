"""Keeps of the describer's caption what the frames support.

SigLIP is a second witness: it says how well a sentence fits the frames. A phrase stays if what it
adds to that fit makes up for the describer's own doubt about its words. A caption that fits far
worse than the best claim of the packaged model's lexicon has misread the scene, and is given up.
"""

import functools
import io
import math
import re
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image
from safetensors.numpy import load_file

from preprocessing.backbones import BACKBONES
from preprocessing.backbones.picture_text import PICTURE_TEXT
from preprocessing.vectors import unit
from preprocessing.video.sampling import Sampling
from serving.captioning.describer.details import Similarities, without_wrong_details
from serving.captioning.describer.phrases import (
    Phrase,
    content_words,
    phrases_of,
    sentence_of,
    shorter_forms,
)
from trainer import storage
from trainer.export.styles import LEXICON

_BACKBONE = "siglip2"
# These were chosen on the outside clips for tuning. Fits are cosines.
_MISREAD_BELOW = -0.04
# For the least likely word of a part: the probability at which it is neither doubted nor trusted,
# and the fit that makes up for each nat below that.
_SUBJECT, _OTHERS = (0.05, 0.016), (0.4, 0.2)
_TRUST = (-0.075, 0.008)  # Its bounds. Text that is read out is unlikely, but fits very well.
_SECONDED = 0.5  # The least probability of a word that both models say.
_TEXT = re.compile(r"\b(slide with|text)\b")
_SURFACE = re.compile(r'"|\b(slide|screen|text|page|logo|title|sign|word|letter|poster|background)')
_GOING = re.compile(r"(walk|run)(s|n?ing)?$")


class Witness:
    """SigLIP's view of some frames.

    Attributes:
        vectors: The frames', [frames, width], as the packaged model reads them.
    """

    def __init__(self, jpegs: Sequence[bytes]) -> None:
        sampling = Sampling(BACKBONES[_BACKBONE].size, len(jpegs))
        small = (sampling.jpeg_of(Image.open(io.BytesIO(jpeg))) for jpeg in jpegs)
        self.vectors = PICTURE_TEXT[_BACKBONE].pictures(small)
        self._mean = unit(self.vectors).mean(0)
        self._best = (_claims() @ self._mean).max()
        self._fits: dict[str, float] = {}

    def fits(self, sentences: Sequence[str]) -> np.ndarray:
        """Each one's cosine with the frames, less that of the lexicon's best claim."""
        if new := [one for one in dict.fromkeys(sentences) if one not in self._fits]:
            cosines = PICTURE_TEXT[_BACKBONE].sentences(new) @ self._mean
            self._fits.update(zip(new, cosines - self._best, strict=True))
        return np.array([self._fits[one] for one in sentences])


def supported(
    caption: str,
    probabilities: Mapping[str, float],
    fits: Similarities,
    second: str = "",
    is_still: bool = False,
) -> str | None:
    """Returns `caption` without what the frames do not support, or None if it is misread.

    Args:
        probabilities: The describer's, for each word.
        fits: As `Witness.fits`.
        second: The packaged model's caption.
        is_still: The describer saw one frame, where walking cannot be told from standing.
    """
    chances = {word: probabilities.get(word, 1.0) for word in caption.split()}
    chances |= {word: max(chances[word], _SECONDED) for word in second.split() if word in chances}
    chances |= {word: 0.0 for word in chances if is_still and _GOING.match(word)}

    def trust(words: str, usual: float, price: float) -> float:
        chance = min((chances[word] for word in content_words(words)), default=usual)
        return float(np.clip(price * math.log(chance / usual + 1e-9), *_TRUST))

    def trust_in(phrases: Sequence[Phrase]) -> float:
        return sum(trust(part, *_OTHERS) for one in phrases[1:] for part in (one.verb, one.rest))

    if _TEXT.search(second) and not _SURFACE.search(caption):  # It read a slide as if it saw that.
        return None
    phrases = phrases_of(caption)
    # A name that it makes up is very unlikely, once it is in lower case.
    if fits([caption])[0] + min(0, trust(phrases[0].rest, *_SUBJECT)) < _MISREAD_BELOW:
        return None
    for place in reversed(range(1, len(phrases))):
        if place >= len(phrases):  # It went with the one after it.
            continue
        forms = [phrases, *shorter_forms(phrases, place)]
        trusts = np.array([trust_in(form) for form in forms])
        phrases = forms[np.argmax(fits([sentence_of(form) for form in forms]) + trusts)]
    return without_wrong_details(sentence_of(phrases), fits)


@functools.cache
def _claims() -> np.ndarray:
    return unit(load_file(storage.PACKAGED / LEXICON)["claims.probes"].astype(np.float32))
