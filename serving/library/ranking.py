"""One ranking of scenes, by what they show and by the words that belong to them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from serving.library import fulltext, pictures, store
from serving.library.codes import Codes
from serving.library.database import SCENES, Database
from serving.library.fulltext import Hit, Phrase
from serving.library.meanings import Passage, without_overlaps
from serving.library.negation import Reading
from serving.library.pictures import Query, TextQuery
from serving.library.results import Moment
from tracks.words import prepared, tokens

SHORTLIST = 100  # The scenes whose frames are read.
BY_CODES = 12  # The codes choose so many times the shortlist, for the mean vectors to choose from.
_BY_WORDS = 60  # The scenes that words add to the shortlist.
_TOO_COMMON = 10_000  # Words that more of the model's captions have single out no scene.
_CONTEXT_SECONDS = 10.0  # A sentence may describe the scenes within this of one.
_MOST_WITH_CONTEXT = 50
# What a scene gains for having all of a text's words. Pictures score from about 0 to 0.15.
_FOR_CAPTION = 0.02  # In the model's caption, which repeats what the pictures say.
_FOR_WORDS = 0.08  # In what is said or written, or in its file's name.
_FOR_TYPED = 0.15  # In what a person has typed, and so vouches for.
_FOR_EACH_WORD_IN_ORDER, _MOST_WORDS_IN_ORDER = 0.06, 4
_FOR_FITTING_MEANING = 0.04  # What a passage gains whose cosine just fits.
_FOR_MEANING = 1.5  # And for each unit of cosine above that, or less below it.
_FOR_A_SECOND_KIND = 0.1  # The share of its gain that counts, for any hit but the best.
_FITTING_COVERAGE = 0.75  # The share of a text's words from which a moment fits.
_LEAST_DISTINCTNESS = 0.02  # From which a picture fits. Nine in ten nonsense words stay below it.
_LEAST_DISTINCTNESS_OF_NAMES = 0.06  # For words that a person has typed, and no model has used.
# A sign scores 0.12 to 0.16 for its name, and 0.07 or more above the words before the "no". For a
# thing that is ruled out, those were at most 0.09 and 0.05.
_LITERAL, _OVER_WANTED = 0.10, 0.06
_QUOTED_ORDER = 0.7  # The share of a text's pairs of words from which a passage quotes it.


@dataclass(frozen=True)
class Quote:
    """Words that match a query, by its words or its meaning, and what their scene gains by them.

    The `kind`, `span` and `scene` are as for a `Hit`.
    """

    kind: str
    video: int
    text: str
    span: tuple[float, float] | None
    scene: int
    gain: float
    fits: bool


@dataclass
class Candidate:
    """A scene and the evidence for it.

    Attributes:
        picture: The score of its frames alone.
        distinctness: See `Query.distinctness`.
        caption: The share of the text's words that the model's caption has.
        quotes: The best of each kind, best first.
        time: When the frame that fits best is shown.
    """

    scene: int
    picture: float = 0.0
    distinctness: float = 0.0
    caption: float = 0.0
    quotes: list[Quote] = field(default_factory=list)
    time: float = 0.0

    @property
    def shown(self) -> float:
        """The score of what it shows: its frames', and a little for the model's caption."""
        return self.picture + _FOR_CAPTION * self.caption

    @property
    def score(self) -> float:
        best, *others = [quote.gain for quote in self.quotes] or [0.0]
        return self.shown + best + _FOR_A_SECOND_KIND * sum(others)

    def add(self, quote: Quote) -> None:
        best_of_kind = {q.kind: q for q in sorted([quote, *self.quotes], key=lambda q: q.gain)}
        self.quotes = sorted(best_of_kind.values(), key=lambda q: -q.gain)


@dataclass(frozen=True)
class WordMatches:
    """What the full-text indexes have of a text.

    Attributes:
        state: The database's state when they were looked up.
        captioned: Scenes for which the model's caption has the words.
    """

    state: object
    captions: Phrase
    captioned: list[int]
    cues: list[Quote]
    names: list[Quote]


def look_up(
    database: Database, text: str, reading: Reading, top: int, video: int | None
) -> WordMatches:
    """Returns the matches of a text's words. It needs no model, so it can run beside one."""
    count = max(_BY_WORDS, top if top > SHORTLIST else 0)
    captions = Phrase(database, fulltext.CAPTIONS, reading.wanted)
    is_telling = captions.most_passages <= _TOO_COMMON
    cues = _best_hits(fulltext.hits_in_cues(database, text, 2 * count, video), reading, count)
    names = _best_hits(fulltext.hits_in_names(database, text, count, video), reading, count)
    return WordMatches(
        database.state(),
        captions,
        _in_reach(database, captions.candidates(count // 3, video) if is_telling else []),
        [_quote(database, hit) for hit in cues],
        [_quote(database, hit) for hit in names],
    )


def with_meanings(database: Database, words: WordMatches, passages: list[Passage]) -> WordMatches:
    """Adds the passages that are near in meaning. Where one has all the words, both count."""
    quotes = words.cues
    for passage in without_overlaps(passages):
        if (gain := _FOR_FITTING_MEANING + _FOR_MEANING * passage.margin) <= 0:
            continue
        inside = [quote for quote in quotes if _is_within(quote, passage)]
        quotes = [quote for quote in quotes if quote not in inside]
        if exact := [quote for quote in inside if quote.fits]:  # Their times are the more precise.
            quotes += [replace(quote, gain=quote.gain + gain) for quote in exact]
            continue
        gain = max([gain, *(quote.gain for quote in inside)])
        span, scene = (
            (passage.start, passage.end),
            _scene_at(database, passage.video, passage.start),
        )
        fits = passage.margin >= 0
        quotes.append(Quote(passage.track, passage.video, passage.text, span, scene, gain, fits))
    return replace(words, cues=quotes)


def shortlist(
    database: Database, codes: Codes, query: Query, top: int, video: int | None
) -> list[int]:
    """Returns at least the `top` scenes, of one video if given, by their mean vectors."""
    count = max(SHORTLIST, top)
    if video is None:
        rows = codes.nearest(
            query.rough_vector * pictures.spread(), BY_CODES * count, query.hubness
        )
        scenes: list[int] = rows["id"].tolist()
    else:
        scenes = store.cue_ids(database, video, SCENES)
    if len(scenes) <= count:
        return scenes
    means = store.mean_vectors(database, scenes)
    hubness = rows["hubness"] if video is None else pictures.excess_hubness(means)
    rough = means @ query.rough_vector - query.hubness * hubness
    return [scenes[n] for n in np.argsort(-rough, kind="stable")[:count]]


def ranked(
    database: Database, query: Query, scenes: list[int], words: WordMatches | None
) -> list[Candidate]:
    """Scores the shortlisted `scenes` and those that have the words, and returns the best first."""
    if words:
        scenes = [*scenes, *words.captioned, *(quote.scene for quote in words.cues + words.names)]
    candidates = {scene: Candidate(scene) for scene in scenes}
    _score_frames(database, query, list(candidates.values()))
    if words:
        for quote in words.cues:
            candidates[quote.scene].add(quote)
        by_video = _score_captions(database, words.captions, candidates)
        _score_with_neighbours(database, query, _best_first(candidates.values()))
        # A name counts for one scene, or the rest of its video would fill the list.
        for name in words.names:
            max(by_video[name.video], key=lambda candidate: candidate.score).add(name)
    return _best_first(candidates.values())


def is_literal(database: Database, codes: Codes, literal: TextQuery, others: np.ndarray) -> bool:
    """Whether the index shows the thing that a query names with its "no", such as a sign.

    Args:
        others: The vectors of the query without that word, and of the part that it would want.
    """
    scenes = shortlist(database, codes, literal, 1, None)
    for best in ranked(database, literal, scenes, None)[:1]:
        frames = store.read_frames(database, [best.scene])[best.scene].vectors
        over_affirmed, over_wanted = (literal.vector - others) @ frames.mean(0)
        return bool(best.picture >= _LITERAL and over_affirmed > 0 and over_wanted >= _OVER_WANTED)
    return False


def moments(database: Database, candidates: list[Candidate], least: float) -> Iterator[Moment]:
    """Yields a moment for each file that holds each scene, with whether it fits and why.

    Args:
        least: The score from which a scene is taken to show what was asked for.
    """
    query = "SELECT video, start, end, text, original, confidence FROM edited_cues WHERE id = ?"
    is_typed = any(q.kind == "caption" and q.fits for found in candidates for q in found.quotes)
    is_name = is_typed and not any(found.caption for found in candidates)
    distinct = _LEAST_DISTINCTNESS_OF_NAMES if is_name else _LEAST_DISTINCTNESS
    for found in candidates:
        ((video, start, end, caption, original, confidence),) = database.rows(query, found.scene)
        quotes = [quote for quote in found.quotes if quote.fits]
        is_shown = found.shown >= least and found.distinctness >= distinct
        matched = ["picture"] * is_shown + [quote.kind for quote in quotes]
        fits, time = bool(matched), found.time
        if found.caption >= _FITTING_COVERAGE:  # The model's word for it is no proof.
            matched.append("caption")
        quotes = quotes or ([] if is_shown else found.quotes)
        if span := next((quote.span for quote in quotes if quote.span), None):
            (start, end), time = span, span[0]
        for path in store.paths_in_reach(database, video):
            yield Moment(
                *(path, start, end, caption, round(found.score, 4), time, found.scene),
                fits=fits,
                matched=tuple(dict.fromkeys(matched or [q.kind for q in quotes] or ["picture"])),
                quote=quotes[0].text if quotes else None,
                video_id=video,
                original=original,
                confidence=confidence,
            )


def _gain(hit: Hit) -> float:
    """A few words may meet by chance, but hardly in the query's order."""
    in_order = min(hit.match.terms - 1, _MOST_WORDS_IN_ORDER) * hit.match.order**2
    base = _FOR_TYPED if hit.kind == "caption" else _FOR_WORDS
    return hit.match.coverage**3 * (base + _FOR_EACH_WORD_IN_ORDER * in_order)


def _best_hits(hits: list[Hit], reading: Reading, count: int) -> list[Hit]:
    """Words that the text rules out match only where the "without" is quoted with them."""
    kept = [hit for hit in hits if not reading.excluded or hit.match.order > _QUOTED_ORDER]
    return sorted(kept, key=_gain, reverse=True)[:count]


def _quote(database: Database, hit: Hit) -> Quote:
    scene = hit.scene or _scene_at(database, hit.video, hit.span[0] if hit.span else 0)
    fits = hit.match.coverage >= _FITTING_COVERAGE
    return Quote(hit.kind, hit.video, hit.quote, hit.span, scene, _gain(hit), fits)


def _is_within(quote: Quote, passage: Passage) -> bool:
    if not quote.span or (quote.video, quote.kind) != (passage.video, passage.track):
        return False
    return passage.start <= quote.span[0] < passage.end


def _scene_at(database: Database, video: int, time: float) -> int:
    """Returns the scene that is shown then, or the first if the sound starts before it."""
    scenes = "SELECT id FROM cues WHERE video = ?1 AND track = ?2"
    query = f"""SELECT coalesce(
        ({scenes} AND start <= ?3 ORDER BY start DESC LIMIT 1), ({scenes} ORDER BY start LIMIT 1)
    )"""
    return int(database.value(query, video, SCENES, time))


def _in_reach(database: Database, scenes: list[int]) -> list[int]:
    query = """
        SELECT DISTINCT cues.id FROM json_each(?) CROSS JOIN cues ON cues.id = value
        CROSS JOIN files USING (video) WHERE NOT away
    """
    return database.column(query, json.dumps(scenes))


def _score_frames(database: Database, query: Query, candidates: list[Candidate]) -> None:
    frames = store.read_frames(database, [candidate.scene for candidate in candidates])
    runs = [frames[candidate.scene].vectors for candidate in candidates]
    for candidate, score in zip(candidates, query.scores(runs) if runs else (), strict=True):
        times, vectors = frames[candidate.scene]
        candidate.picture, candidate.distinctness = float(score), query.distinctness(vectors)
        candidate.time = float(times[np.argmax(vectors @ query.vector)])


def _score_captions(
    database: Database, phrase: Phrase, candidates: dict[int, Candidate]
) -> dict[int, list[Candidate]]:
    """Notes how well each of the model's captions matches, and returns the scenes by video."""
    query = """
        SELECT cue.id, video, text, original IS NULL
        FROM json_each(?) CROSS JOIN edited_cues AS cue ON cue.id = value
    """
    by_video = defaultdict(list)
    for scene, video, caption, is_unedited in database.rows(query, json.dumps(list(candidates))):
        by_video[video].append(candidates[scene])
        if is_unedited and (match := phrase.match(tokens(prepared(caption)))):
            candidates[scene].caption = match.coverage
    return by_video


def _score_with_neighbours(database: Database, query: Query, best_first: list[Candidate]) -> None:
    """Scores the best of neighbouring scenes again with all their frames, as a sentence often
    spans several shots. Only that one gains, so that the same evidence does not fill the list.
    """
    neighbours = """
        SELECT other.id FROM cues AS scene JOIN cues AS other USING (video, track)
        WHERE scene.id = ?1 AND track = ?3 AND other.start < scene.end + ?2
        AND other.end > scene.start - ?2 AND other.start > scene.start - 10 * ?2
    """
    leaders: list[tuple[Candidate, list[int]]] = []
    counted: set[int] = set()
    for leader in best_first[:_MOST_WITH_CONTEXT]:
        if leader.scene not in counted:
            around = database.column(neighbours, leader.scene, _CONTEXT_SECONDS, SCENES)
            near = set(around) - counted
            counted |= near
            if len(near) > 1:
                leaders.append((leader, sorted(near)))
    frames = store.read_frames(database, (scene for _, near in leaders for scene in near))
    runs = [np.concatenate([frames[scene].vectors for scene in near]) for _, near in leaders]
    for (leader, _), score in zip(leaders, query.scores(runs) if runs else (), strict=True):
        leader.picture = max(leader.picture, float(score))


def _best_first(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: (-candidate.score, candidate.scene))
