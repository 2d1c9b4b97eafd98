from types import SimpleNamespace

import numpy as np
import pytest

from serving.captioning.describer import drafts
from serving.captioning.describer.chat import Chat
from serving.captioning.describer.checkpoint import Checkpoint
from serving.captioning.describer.drafts import Draft, write_drafts
from serving.captioning.describer.ranking import ranked
from tests.tiny_describer import write_describer
from tracks.cues import Caption


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    return Chat(Checkpoint.named(write_describer(tmp_path_factory.mktemp("describer") / "tiny")))


@pytest.fixture
def written(chat, monkeypatch):
    """The drafts of a model that knows some sentences' weights, with the frames and without."""

    def next_byte(sentences, so_far):
        weights = np.full(len(chat.spellings), 1e-12)
        for sentence, weight in sentences.items():
            if sentence.startswith(so_far):
                rest = sentence.removeprefix(so_far).encode()
                weights[chat.spellings.index(rest[:1]) if rest else chat.end] += weight
        return np.log(weights / weights.sum())

    def state(rows):
        def after(tokens, visible):
            kept = visible[:, -len(tokens) - len(rows) :][:, : len(rows)].argmax(1)
            pairs = zip((rows[n] for n in kept), tokens, strict=True)
            return state([(own, text + chat.spellings[n].decode()) for (own, text), n in pairs])

        each = np.array([next_byte(*row) for row in rows])
        return SimpleNamespace(
            log_probabilities=lambda: each, after=after, visible=np.eye(len(rows))
        )

    def write(seeing, blind=None, start=""):
        rows = 2 * [(seeing, "")] + 2 * [(blind or seeing, "")]
        monkeypatch.setattr(drafts.Prefill, "of", lambda *_: state(rows))
        return [*dict.fromkeys(draft.text for draft in write_drafts(None, chat, [0], start)[1])]

    return write


def test_a_sentence_goes_on_past_its_likeliest_end_and_both_are_kept(written):
    assert written({"A cat.": 0.8, "A cat eats.": 0.2}) == ["a cat", "a cat eats"]
    assert written({"A cat.": 0.99, "A cat eats.": 0.01}) == ["a cat"]


def test_a_word_that_the_frames_make_likelier_beats_one_that_is_usual(written):
    seeing = {"A cat.": 0.6, "A fox.": 0.4}
    assert written(seeing) == ["a cat"]
    assert written(seeing, blind={"A cat.": 0.99, "A fox.": 0.01}) == ["a fox"]
    assert written({"A cat.": 0.9, "A fox.": 0.1}, {"A cat.": 1, "A fox.": 1e-6}) == ["a cat"]


def test_a_sentence_begins_with_its_subject_and_not_with_a_heading(written):
    assert written({"Title: pets.": 0.9, "A cat.": 0.1}) == ["a cat"]


def test_the_start_is_a_draft_even_where_the_model_would_not_stop(written):
    seeing = {"A cat.": 0.9, " A dog runs.": 0.1}
    assert {*written(seeing, start="a dog")} == {"a cat", "a dog", "a dog runs"}


@pytest.mark.parametrize("text", ["A J. Lee talks", "A 3.5 m pole", 'A "no" sign', 'A "go."'])
def test_no_draft_ends_inside_a_name_a_number_or_a_quotation(written, text):
    whole = text if text.endswith('"') else f"{text}."
    assert written({whole: 1}) == [text.lower().replace('."', '"')]


def test_a_sure_start_is_kept_and_a_guess_gives_way():
    both = [Draft("a whale swims", -6, 0, -6), Draft("a shark dives", -5, 12, 0)]
    best = [
        ranked(both, Caption("a whale swims", confidence=sure))[0].text for sure in (0.95, 0.05)
    ]
    assert best == ["a whale swims", "a shark dives"]


def test_words_that_say_it_again_earn_nothing():
    short, padded = "a toy is resting", "a toy is resting or resting"
    drafts = [Draft(padded, -6, 7, 0), Draft(short, -5, 5, 0)]
    assert ranked(drafts, Caption("a toy", confidence=0.9))[0].text == short
