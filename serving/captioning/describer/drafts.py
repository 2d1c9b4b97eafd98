"""Captions to choose from: two sentences that the model writes, cut wherever they could end.

Left to itself, the model stops before it has told the action or the place, or goes on to what such
sentences usually say. So it is kept writing, and each word is set against what it would write
without the frames (visual contrastive decoding: Leng et al. 2024).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from serving.captioning.describer.chat import Chat
from serving.captioning.describer.network import Network
from serving.captioning.describer.prefill import Prefill
from serving.captioning.describer.question import SENTENCE

_PROMPT = "Write a short caption that tells the action and the setting."
_CONTRAST = 0.5  # Its weight beside the log probability, when a token is chosen.
_PLAUSIBLE = 1.2  # Nats below the likeliest token, within which the contrast may choose another.
_COULD_END, _MUST_END = 0.02, 0.97  # The chance of a full stop.
_ENOUGH_TOKENS, _PLENTY_OF_TOKENS, _MOST_TOKENS = 14, 18, 28


class Draft(NamedTuple):
    """A whole sentence, and how the model came to write it, in nats.

    Attributes:
        contrast: The log probability, less that without the frames.
        start_log_probability: That of the words that it was given to begin with.
    """

    text: str
    log_probability: float
    contrast: float
    start_log_probability: float


def write_drafts(
    network: Network, chat: Chat, embedded: Sequence[np.ndarray], start: str
) -> tuple[Prefill, list[Draft]]:
    """Returns the model once it has read the prompt, and the drafts.

    One sentence is the model's own. The other begins with `start`, which is its first draft.
    """
    writing = sentences = [_Sentence(chat, []), _Sentence(chat, chat.start(start))]
    prompts = [chat.prompt(_PROMPT, frames) for frames in (len(embedded), 0) for _ in sentences]
    state = prefill = Prefill.of(network, chat, SENTENCE, embedded, prompts)
    while True:
        seeing, blind = np.split(state.log_probabilities(), 2)
        goes_on = [one.write(*pair) for one, *pair in zip(writing, seeing, blind, strict=True)]
        if not (writing := [one for one, live in zip(writing, goes_on, strict=True) if live]):
            return prefill, [draft for sentence in sentences for draft in sentence.drafts]
        own = np.eye(2 * len(writing), dtype=np.int32)
        visible = np.concatenate([state.visible[2 * goes_on], own], 1)
        state = state.after(2 * [sentence.tokens[-1] for sentence in writing], visible)


class _Sentence:
    def __init__(self, chat: Chat, start: Sequence[int]) -> None:
        self._chat, self._classes, self._start = chat, chat.token_classes(SENTENCE), start
        self._seeing: list[float] = []
        self._blind: list[float] = []
        self.tokens: list[int] = []
        self.drafts: list[Draft] = []

    def write(self, seeing: np.ndarray, blind: np.ndarray) -> bool:
        """Adds a token, from the log probabilities with the frames and without, or else ends."""
        length = len(self.tokens)
        if length < len(self._start):
            token = self._start[length]
        elif not length:
            token = _choose(seeing, blind, self._chat.openings)
        else:
            chances, endings = np.exp(seeing), self._endings()
            ending, pause = chances[endings].sum(), chances[self._classes.commas].sum()
            if ending >= _COULD_END or length == len(self._start):
                self._keep(int((chances * endings).argmax()))
            if (
                ending > _MUST_END
                or (length >= _ENOUGH_TOKENS and ending > 0.5)
                or (length >= _PLENTY_OF_TOKENS and ending + pause > 0.5)
                or length >= _MOST_TOKENS
            ):
                return False
            token = _choose(seeing, blind, ~endings)
        self.tokens.append(token)
        self._seeing.append(float(seeing[token]))
        self._blind.append(float(blind[token]))
        return True

    def _endings(self) -> np.ndarray:
        """The tokens that would end the sentence here. The stop of "Dr." or "3." would not."""
        classes, (before, last) = self._classes, [self._chat.end, *self.tokens][-2:]
        if self._chat.quotes[self.tokens].sum() % 2:
            return np.asarray(classes.finals | (classes.stops & self._chat.quotes))
        if classes.abbreviations[last] or self._chat.spellings[last][-1:].isdigit():
            return classes.finals
        if classes.stops[last] and not classes.abbreviations[before]:
            return np.asarray(classes.endings | classes.breaks)
        return classes.endings

    def _keep(self, last: int) -> None:
        mark = [last] if self._classes.stops[last] else []  # It may also close a quotation.
        text = self._chat.text(self.tokens + mark, SENTENCE, has_ended=True)
        if text.count('"') % 2 == 0:
            total, of_start = sum(self._seeing), sum(self._seeing[: len(self._start)])
            self.drafts.append(Draft(text, total, total - sum(self._blind), of_start))


def _choose(seeing: np.ndarray, blind: np.ndarray, allowed: np.ndarray) -> int:
    plausible = np.flatnonzero(allowed & (seeing >= seeing[allowed].max() - _PLAUSIBLE))
    scores = seeing[plausible] + _CONTRAST * (seeing[plausible] - blind[plausible])
    return int(plausible[scores.argmax()])
