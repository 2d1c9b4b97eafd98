"""What the describer is asked about a video's frames, and how its answer is searched for."""

from dataclasses import dataclass

from pipeline.errors import CutlineError

FRAMES = 3
"""How many frames of a video the describer looks at."""
MAX_PROMPT_CHARACTERS = 2000


@dataclass(frozen=True)
class Question:
    """A prompt, and the settings of the search for its answer.

    Attributes:
        is_caption: The answer stops after one sentence, and is written as the other models write:
            in lower case, with no full stop.
        beam: How many answers are tried side by side. One is greedy search.
        ending_bonus: The head start, in log-probability, of an answer that has ended over those
            that go on. The describer's errors are mostly in the details that it adds last.
    """

    text: str
    is_caption: bool = False
    beam: int = 1
    most_tokens: int = 200
    ending_bonus: float = 0.0


SENTENCE = Question(
    "Describe what happens in one short sentence.",
    is_caption=True,
    beam=4,
    most_tokens=40,
    ending_bonus=1.5,
)
PARAGRAPH = Question("Describe this video in detail, in one paragraph.")


def question_for(detail: bool = False, prompt: str | None = None) -> Question:
    """The user's own question, or else that for a paragraph or for a sentence."""
    if prompt is None:
        return PARAGRAPH if detail else SENTENCE
    if detail:
        raise CutlineError("--detail is a prompt of its own; ask for detail in --prompt instead")
    if not 0 < len(prompt.strip()) <= MAX_PROMPT_CHARACTERS:
        raise CutlineError(
            f"the prompt has {len(prompt.strip())} characters; "
            f"it must have from 1 to {MAX_PROMPT_CHARACTERS}"
        )
    return Question(prompt.strip().encode(errors="replace").decode())
