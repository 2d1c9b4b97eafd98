from preprocessing.text.vocabulary import SPECIALS, Vocabulary

CAPTION = "The man's sign-in page."


def said(vocabulary):
    return vocabulary.decode(vocabulary.encode([CAPTION], 9)[0])


def test_a_model_can_say_what_the_scorer_takes_for_one_word():
    assert said(Vocabulary().grown([CAPTION])) == "the man's sign-in page"


def test_a_released_vocabulary_still_has_the_parts():
    vocabulary = Vocabulary([*SPECIALS, "the", "man", "s", "sign", "in", "page"])
    assert said(vocabulary) == "the man s sign in page"


def test_a_rare_compound_counts_towards_its_parts():
    assert Vocabulary().grown(["sign-in", "sign up"], 2).words == [*SPECIALS, "sign"]
