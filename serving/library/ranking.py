"""One ranking of scenes, by what they show and by the words that belong to them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from serving.library import fulltext, pictures, store
from serving.library.codes import Codes
from serving.library.database import SCENES, Database
from serving.library.fulltext import Hit, Phrase
from serving.library.negation import Parted
from serving.library.pictures import Query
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
_FOR_A_SECOND_KIND = 0.1  # The share of its gain that counts, for any hit but the best.
_FITTING_COVERAGE = 0.75  # The share of a text's words from which a moment fits.


@dataclass
class Candidate:
    """A scene and the evidence for it.

    Attributes:
        picture: The score of its frames alone.
        caption: The share of the text's words that the model's caption has.
        hits: The best of each kind, best first.
        time: When the frame that fits best is shown.
    """

    scene: int
    picture: float = 0.0
    caption: float = 0.0
    hits: list[Hit] = field(default_factory=list)
    time: float = 0.0

    @property
    def shown(self) -> float:
        """The score of what it shows: its frames', and a little for the model's caption."""
        return self.picture + _FOR_CAPTION * self.caption

    @property
    def score(self) -> float:
        best, *others = [*map(_gain, self.hits)] or [0.0]
        return self.shown + best + _FOR_A_SECOND_KIND * sum(others)

    def add(self, hit: Hit) -> None:
        if all(other.kind != hit.kind for other in self.hits):
            self.hits = sorted([*self.hits, hit], key=_gain, reverse=True)


@dataclass(frozen=True)
class WordMatches:
    """What the full-text indexes have of a text.

    Attributes:
        state: The database's state when they were looked up.
        captioned: Scenes for which the model's caption has the words.
        cues, names: Hits, each with its scene.
    """

    state: object
    captions: Phrase
    captioned: list[int]
    cues: list[tuple[int, Hit]]
    names: list[tuple[int, Hit]]


def look_up(
    database: Database, text: str, parts: Parted, top: int, video: int | None
) -> WordMatches:
    """Returns the matches of a text's words. It needs no model, so it can run beside one."""
    count = max(_BY_WORDS, top if top > SHORTLIST else 0)
    captions = Phrase(database, fulltext.CAPTIONS, parts.wanted)
    is_telling = captions.most_passages <= _TOO_COMMON
    cues = _best_hits(fulltext.hits_in_cues(database, text, 2 * count, video), parts, count)
    names = _best_hits(fulltext.hits_in_names(database, text, count, video), parts, count)
    return WordMatches(
        database.state(),
        captions,
        _in_reach(database, captions.candidates(count // 3, video) if is_telling else []),
        [(_scene_of(database, hit), hit) for hit in cues],
        [(_scene_of(database, hit), hit) for hit in names],
    )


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
        scenes = [*scenes, *words.captioned, *(scene for scene, _ in words.cues + words.names)]
    candidates = {scene: Candidate(scene) for scene in scenes}
    _score_frames(database, query, list(candidates.values()))
    if words:
        for scene, hit in words.cues:
            candidates[scene].add(hit)
        by_video = _score_captions(database, words.captions, candidates)
        _score_with_neighbours(database, query, _best_first(candidates.values()))
        # A name counts for one scene, or the rest of its video would fill the list.
        for _, hit in words.names:
            max(by_video[hit.video], key=lambda candidate: candidate.score).add(hit)
    return _best_first(candidates.values())


def moments(database: Database, candidates: Iterable[Candidate], least: float) -> Iterator[Moment]:
    """Yields a moment for each file that holds each scene, with whether it fits and why.

    Args:
        least: The score from which a scene is taken to show what was asked for.
    """
    query = "SELECT video, start, end, text, original, confidence FROM edited_cues WHERE id = ?"
    for found in candidates:
        ((video, start, end, caption, original, confidence),) = database.rows(query, found.scene)
        hits = [hit for hit in found.hits if hit.match.coverage >= _FITTING_COVERAGE]
        is_shown = found.shown >= least
        matched = ["picture"] * is_shown + [hit.kind for hit in hits]
        fits, time = bool(matched), found.time
        if found.caption >= _FITTING_COVERAGE:  # The model's word for it is no proof.
            matched.append("caption")
        hits = hits or ([] if is_shown else found.hits)
        if span := next((hit.span for hit in hits if hit.span), None):
            (start, end), time = span, span[0]
        for path in store.paths_in_reach(database, video):
            yield Moment(
                *(path, start, end, caption, round(found.score, 4), time, found.scene),
                fits=fits,
                matched=tuple(dict.fromkeys(matched or [hit.kind for hit in hits] or ["picture"])),
                quote=hits[0].quote if hits else None,
                video_id=video,
                original=original,
                confidence=confidence,
            )


def _gain(hit: Hit) -> float:
    """A few words may meet by chance, but hardly in the query's order."""
    in_order = min(hit.match.terms - 1, _MOST_WORDS_IN_ORDER) * hit.match.order**2
    base = _FOR_TYPED if hit.kind == "caption" else _FOR_WORDS
    return hit.match.coverage**3 * (base + _FOR_EACH_WORD_IN_ORDER * in_order)


def _best_hits(hits: list[Hit], parts: Parted, count: int) -> list[Hit]:
    """Words that the text rules out match only where the "without" is quoted with them."""
    kept = [hit for hit in hits if not parts.excluded or hit.match.order > 0.7]
    return sorted(kept, key=_gain, reverse=True)[:count]


def _scene_of(database: Database, hit: Hit) -> int:
    """Returns the scene that is shown then, or the first if the sound starts before it."""
    if hit.scene:
        return hit.scene
    scenes = "SELECT id FROM cues WHERE video = ?1 AND track = ?2"
    query = f"""SELECT coalesce(
        ({scenes} AND start <= ?3 ORDER BY start DESC LIMIT 1), ({scenes} ORDER BY start LIMIT 1)
    )"""
    return int(database.value(query, hit.video, SCENES, hit.span[0] if hit.span else 0))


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
        candidate.picture = float(score)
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
