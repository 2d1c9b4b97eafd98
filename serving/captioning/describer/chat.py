"""Text to tokens and back, in the form of the conversations that SmolVLM2 learned from."""

import functools
import re
from collections.abc import Iterable

import numpy as np
from tokenizers import Tokenizer

from pipeline.errors import CutlineError
from serving.captioning.describer.checkpoint import Checkpoint
from serving.captioning.describer.question import Question
from serving.captioning.describer.search import TokenClasses

_BEGIN, _END, _AROUND, _WHOLE, _IMAGE = _MARKS = (
    "<|im_start|>",
    "<end_of_utterance>",
    "<fake_token_around_image>",
    "<global-img>",
    "<image>",
)
# Patterns and their replacements, which Python and TensorFlow read alike.
_SPACES = (r"[ \t\r\n]+", " ")
_FULL_STOP = (r"""[.!?]+(["'”’)\]]*) ?$""", r"\1")  # noqa: RUF001
_PREAMBLE = (
    r"(?i)^ ?(in )?th(e|is) (image|video|picture|photo|scene|frame)s?(,| is of| are of"
    r"| (show|depict|feature|capture|present|display|portray|illustrate|showcase|contain)s?) ",
    "",
)
_ABBREVIATION = rb" ?([A-Z]|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|No|Fig|Vol|Sc|vs)"
_OPENING = rb" ?(An?|Two|Three|Four|Several|People)"
_UNFINISHED_SENTENCE = (r"([.!?]) [^.!?]*$", r"\1")


class Chat:
    """A checkpoint's tokenizer.

    Attributes:
        image: The id that stands in a prompt for each of a frame's tokens.
        end: The id that ends an answer.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        path = checkpoint.files.file("tokenizer.json")
        try:
            self._tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # The library raises nothing narrower.
            raise CutlineError(f"{path}: not a whole tokenizer; fetch it again") from error
        # So that "<image>" in a user's prompt stays seven characters.
        self._tokenizer.encode_special_tokens = True
        found = self._tokenizer.get_added_tokens_decoder()
        self._marks = {token.content: n for n, token in found.items()}
        if not self._marks.keys() >= {*_MARKS}:
            raise CutlineError(f"{path}: not the tokenizer of a SmolVLM2")
        self.image: int = self._marks[_IMAGE]
        self.end: int = self._marks[_END]
        self._classes: dict[Question, TokenClasses] = {}
        self._tokens_per_frame = checkpoint.sizes.tokens_per_frame

    def prompt(self, text: str, frames: int) -> np.ndarray:
        """The ids of all that comes before the answer.

        The frames are shown as pictures. Told that they are a video, with times, the model guesses
        more actions that are not there.
        """
        marks = self._marks
        frame = [marks[_AROUND], marks[_WHOLE], *[self.image] * self._tokens_per_frame]
        ids = [marks[_BEGIN], *self._ids("User:"), *[*frame, marks[_AROUND]] * frames]
        ids += [*self._ids(text), self.end]
        return np.array(ids + self._ids("\nAssistant:"), np.int32)

    def start(self, text: str) -> list[int]:
        """The ids of an answer that begins with `text`."""
        return self._ids(f" {text[0].upper()}{text[1:]}") if text else []

    @functools.cached_property
    def openings(self) -> np.ndarray:
        """Marks the tokens that a sentence about a subject begins with, as a heading does not."""
        return np.array([bool(re.fullmatch(_OPENING, token)) for token in self.spellings])

    @functools.cached_property
    def spellings(self) -> list[bytes]:
        """Each token's UTF-8, which may be part of a character. Marks are empty."""
        # Byte-level BPE writes a byte as itself if that prints, and the others as U+0100 onwards.
        printed = [*range(33, 127), *range(161, 173), *range(174, 256)]
        others = dict(enumerate(sorted({*range(256)} - {*printed}), 256))
        spellings = [b""] * self._tokenizer.get_vocab_size()
        for token, n in self._tokenizer.get_vocab().items():
            if token not in self._marks:
                spellings[n] = token.translate(others).encode("latin-1")
        return spellings

    @functools.cached_property
    def quotes(self) -> np.ndarray:
        """Marks the tokens that open or close a quotation."""
        return np.array([token.count(b'"') == 1 for token in self.spellings])

    def endings(self, question: Question) -> np.ndarray:
        """For each token, whether an answer ends with it, or probably does after it."""
        endings: np.ndarray = self._sentence_endings & question.is_caption
        endings[self.end] = True
        return endings

    def token_classes(self, question: Question) -> TokenClasses:
        """What a step of the search needs to know of each token."""
        if question not in self._classes:
            self._classes[question] = self._classify(question)
        return self._classes[question]

    def _classify(self, question: Question) -> TokenClasses:
        def in_a_caption(pattern: bytes) -> np.ndarray:
            matches = map(re.compile(pattern, re.DOTALL).fullmatch, self.spellings)
            return np.array([question.is_caption and bool(match) for match in matches])

        is_end = np.arange(len(self.spellings)) == self.end
        return TokenClasses(
            self.end,
            endings=self.endings(question),
            finals=in_a_caption(rb".*\n.*") | is_end,
            stops=in_a_caption(rb".*[.!?][^\w\s]*"),
            closers=in_a_caption(rb"""["')\]]+"""),
            abbreviations=in_a_caption(_ABBREVIATION),
            commas=in_a_caption(rb"\W*[,;]\W*"),
            breaks=in_a_caption(rb"\s.*") | is_end,
        )

    def text(self, ids: Iterable[int], question: Question, has_ended: bool) -> str:
        text = b"".join(self.spellings[n] for n in ids).decode(errors="replace")
        for pattern, replacement in tidying(question, has_ended):
            text = re.sub(pattern, replacement, text)
        return (text.lower() if question.is_caption else text).strip()

    @functools.cached_property
    def _sentence_endings(self) -> np.ndarray:
        return np.array([bool(re.search(rb"[.!?\n]", token)) for token in self.spellings])

    def _ids(self, text: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(text, add_special_tokens=False).ids
        return ids


def tidying(question: Question, has_ended: bool) -> list[tuple[str, str]]:
    """The replacements that make an answer one line, and cut one that ran out of tokens."""
    if question.is_caption:
        return [_SPACES, _PREAMBLE, _FULL_STOP]
    return [_SPACES] if has_ended else [_SPACES, _UNFINISHED_SENTENCE]
