"""One ranking of scenes, by what they show and by the words that belong to them."""

import json
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from serving.library import _frames, _hits, _passages
from serving.library._codes import Codes
from serving.library._contents import SCENES
from serving.library._database import Database
from serving.library._hits import Hit
from serving.library._negation import Parted
from serving.library._phrases import Phrase
from serving.library._pictures import Query
from tracks.words import prepared, tokens

SHORTLIST = 100
BY_CODES, _BY_WORDS = 12, 60  # Codes choose so many times the shortlist; words, so many scenes.
_TOO_COMMON = 10_000  # Words that more of the model's captions have single out no scene.
_CONTEXT_SECONDS, _MOST_WITH_CONTEXT = 10.0, 50
# What a scene gains for having all of a text's words: in the model's caption, in what is said,
# written or its file's name, and in what a person has typed, and so vouches for.
_FOR_CAPTION, _FOR_WORDS, _FOR_TYPED = 0.02, 0.08, 0.15
_FOR_EACH_WORD_IN_ORDER, _MOST_WORDS_IN_ORDER = 0.06, 4
_FOR_A_SECOND_KIND = 0.1


@dataclass
class Found:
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
        best, *others = [*map(gain, self.hits)] or [0.0]
        by_words = best + _FOR_A_SECOND_KIND * sum(others)
        return self.shown + by_words


@dataclass(frozen=True)
class Words:
    """What the full-text indexes have of a text.

    Attributes:
        state: The database's, for which alone this holds.
        captioned: Scenes for which the model's caption has the words.
        cues, names: Hits, each with its scene.
    """

    state: object
    captions: Phrase
    captioned: list[int]
    cues: list[tuple[int, Hit]]
    names: list[tuple[int, Hit]]


def gain(hit: Hit) -> float:
    """A few words may meet by chance, but hardly in the query's own order."""
    in_order = min(hit.terms - 1, _MOST_WORDS_IN_ORDER) * hit.match.order**2
    base = _FOR_TYPED if hit.kind == "caption" else _FOR_WORDS
    return hit.match.coverage**3 * (base + _FOR_EACH_WORD_IN_ORDER * in_order)


def by_picture(database: Database, codes: Codes, query: Query, top: int) -> list[Found]:
    """Returns at least the `top` scenes, best first."""
    found = {scene: Found(scene) for scene in _shortlist(database, codes, query, top)}
    _look_closely(database, query, list(found.values()))
    return _ordered(found)


def look_up(database: Database, text: str, parts: Parted, top: int) -> Words:
    """All that a text finds without its vector."""
    count = max(_BY_WORDS, top if top > SHORTLIST else 0)
    captions = Phrase(database, _passages.CAPTIONS, parts.wanted)
    captioned = captions.candidates(count // 3) if captions.most_passages <= _TOO_COMMON else []
    cues = _best_hits(_hits.in_cues(database, text, 2 * count), parts, count)
    names = _best_hits(_hits.in_names(database, text, count), parts, count)
    return Words(
        database.state(),
        captions,
        _in_reach(database, captioned),
        [(_hits.scene_of(database, hit), hit) for hit in cues],
        [(_hits.scene_of(database, hit), hit) for hit in names],
    )


def by_text(database: Database, codes: Codes, query: Query, words: Words, top: int) -> list[Found]:
    """Returns at least the `top` scenes, best first."""
    shortlist = _shortlist(database, codes, query, top)
    if not shortlist:
        return []
    worded = [scene for scene, _ in words.cues + words.names]
    found = {scene: Found(scene) for scene in [*shortlist, *words.captioned, *worded]}
    for scene, hit in words.cues:
        _add(found[scene], hit)
    _look_closely(database, query, list(found.values()))
    by_video = _read_captions(database, words.captions, found)
    _look_with_context(database, query, _ordered(found))
    # A name counts for one scene, or the rest of its video would fill the list.
    for _, hit in words.names:
        _add(max(by_video[hit.video], key=lambda own: own.score), hit)
    return _ordered(found)


def _shortlist(database: Database, codes: Codes, query: Query, top: int) -> list[int]:
    count = max(SHORTLIST, top)
    rows = codes.nearest(query, BY_CODES * count)
    scenes: list[int] = rows["scene"].tolist()
    if len(scenes) <= count:
        return scenes
    rough = _frames.means(database, scenes) @ query.rough_vector - query.hubness * rows["hubness"]
    return [scenes[n] for n in np.argsort(-rough, kind="stable")[:count]]


def _best_hits(hits: list[Hit], parts: Parted, count: int) -> list[Hit]:
    """Words that the text rules out match only where the "without" is quoted with them."""
    kept = [hit for hit in hits if not parts.excluded or hit.match.order > 0.7]
    return sorted(kept, key=gain, reverse=True)[:count]


def _add(found: Found, hit: Hit) -> None:
    if all(own.kind != hit.kind for own in found.hits):
        found.hits = sorted([*found.hits, hit], key=gain, reverse=True)


def _in_reach(database: Database, scenes: list[int]) -> list[int]:
    query = """
        SELECT DISTINCT cues.id FROM json_each(?) CROSS JOIN cues ON cues.id = value
        CROSS JOIN files USING (video) WHERE NOT away
    """
    return database.column(query, json.dumps(scenes))


def _look_closely(database: Database, query: Query, found: list[Found]) -> None:
    frames = _frames.read(database, [own.scene for own in found])
    scores = query.closely([frames[own.scene].vectors for own in found]) if found else ()
    for own, score in zip(found, scores, strict=True):
        times, vectors = frames[own.scene]
        own.picture, own.time = float(score), float(times[np.argmax(vectors @ query.vector)])


def _read_captions(
    database: Database, phrase: Phrase, found: dict[int, Found]
) -> dict[int, list[Found]]:
    """Notes how well each caption matches, and returns the scenes by their video."""
    query = """
        SELECT own.id, video, text, original IS NULL
        FROM json_each(?) CROSS JOIN edited_cues AS own ON own.id = value
    """
    by_video = defaultdict(list)
    for scene, video, caption, is_the_model_s in database.rows(query, json.dumps(list(found))):
        by_video[video].append(found[scene])
        if is_the_model_s and (match := phrase.match(tokens(prepared(caption)))):
            found[scene].caption = match.coverage
    return by_video


def _look_with_context(database: Database, query: Query, ordered: list[Found]) -> None:
    """A sentence often spans several shots. The best of neighbouring scenes is scored again with
    all their frames, and it alone, so that the same evidence does not fill the list.
    """
    neighbours = """
        SELECT other.id FROM cues AS own JOIN cues AS other USING (video, track)
        WHERE own.id = ?1 AND track = ?3 AND other.start < own.end + ?2
        AND other.end > own.start - ?2 AND other.start > own.start - 10 * ?2
    """
    leaders: list[tuple[Found, list[int]]] = []
    counted: set[int] = set()
    for own in ordered[:_MOST_WITH_CONTEXT]:
        if own.scene not in counted:
            near = set(database.column(neighbours, own.scene, _CONTEXT_SECONDS, SCENES)) - counted
            counted |= near
            if len(near) > 1:
                leaders.append((own, sorted(near)))
    frames = _frames.read(database, (scene for _, near in leaders for scene in near))
    runs = [np.concatenate([frames[scene].vectors for scene in near]) for _, near in leaders]
    for (own, _), score in zip(leaders, query.closely(runs) if runs else (), strict=True):
        own.picture = max(own.picture, float(score))


def _ordered(found: dict[int, Found]) -> list[Found]:
    return sorted(found.values(), key=lambda own: (-own.score, own.scene))
