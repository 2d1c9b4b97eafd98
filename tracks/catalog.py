"""Which tracks there are, and which of them can be made of a video on this machine."""

import copy
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import CutlineError, MissingError, one_line
from pipeline.progress import progress
from tracks.chapters.maker import ChapterMaker
from tracks.cues import Cue, Track
from tracks.descriptions.maker import DescriptionMaker
from tracks.media import probe
from tracks.models import Captioner, Summariser
from tracks.scenes.maker import SceneMaker
from tracks.scenes.shots import ShotMaker
from tracks.speech.maker import SpeechMaker
from tracks.store import TrackMaker, TrackStore
from tracks.text.maker import ReadingMaker, TextMaker

TRACKS = ("shots", "scenes", "speech", "text", "chapters", "descriptions")
_OF_PICTURES = ("shots", "scenes", "readings", "text")
# Without the speech, descriptions would be spoken over it. Other needs can be done without.
_ESSENTIAL = {"text": ("readings",), "descriptions": ("scenes", "speech")}


@dataclass(frozen=True)
class TrackOptions:
    """All that a user can choose about tracks. None leaves the choice to the maker.

    Attributes:
        engine: Captions the scenes.
        rate: The frames a second that scenes keep vectors of.
        longest: The seconds that a scene lasts at most.
        speech_model: The name of a Whisper model, or a folder that holds one.
        language: The code of the language that is spoken, such as "de".
        soundtrack: Which one to listen to, counted from 1.
        subtitles: Whether subtitles that the video has are used in place of recognition.
        context: A synopsis, names and terms, for the recogniser and the descriptions.
        screen_terms: Whether it is given the text on the screen too, which is then made first.
        summaries: Whether `engine` sums up each chapter, if it can.
        keeps: Whether tracks are kept in the cache.
    """

    engine: Captioner
    rate: float | None = None
    longest: float | None = None
    speech_model: str | None = None
    language: str | None = None
    soundtrack: int | None = None
    subtitles: bool = True
    context: str = ""
    screen_terms: bool = False
    summaries: bool = False
    keeps: bool = True


class Catalog:
    """A store of tracks that does without what is not at hand.

    A file with sound only has no cues in the tracks of pictures. A track whose extra or download
    is missing is left out of the tracks that read it, which are made again once it is there.

    Attributes:
        left_out: Why each track was left out, of any video so far, and how to get it.
        on_progress: Called with a track's name and the share of it that is done, at each cue that
            `track` takes. That includes the tracks which another needs. It may raise, to cancel.
    """

    def __init__(self, store: TrackStore) -> None:
        self.store = store
        self.left_out: dict[str, str] = {}
        self.on_progress: Callable[[str, float], object] = lambda name, share: None

    def cues(self, video: Path, name: str) -> Iterator[Cue]:
        """Yields each cue as it is made. Raises MissingError if this track cannot be."""
        if self._applies(video, name):
            yield from self._store_for(video, name).cues(video, name)

    def track(self, video: Path, name: str) -> Track:
        """The whole track, with progress on stderr. Raises MissingError if it cannot be made."""
        if not self._applies(video, name):
            return Track(name, ())
        store, cues, reached = self._store_for(video, name), [], 0
        total = round(probe(video).duration)
        with progress(f"{one_line(video.name)}: {name}", total, "s") as advance:
            for cue in store.cues(video, name):
                cues.append(cue)
                step = max(0, min(int(cue.start), total) - reached)
                reached += step
                advance(step)
                self.on_progress(name, reached / max(1, total))
        return Track(name, tuple(cues), store.provenance(video, name))

    def tracks(
        self, video: Path, names: Iterable[str] = TRACKS, *, required: Collection[str] = ()
    ) -> dict[str, Track]:
        """Those of `names` that can be made. Raises MissingError for one that is `required`."""
        found = {}
        for name in names:
            try:
                found[name] = self.track(video, name)
            except MissingError as error:
                if name in required:
                    raise
                self.left_out[name] = str(error)
        return found

    def notice(self) -> str | None:
        """One line on what was left out and how to get it, or None if nothing was."""
        by_cause: dict[str, list[str]] = {}
        for name, cause in self.left_out.items():
            by_cause.setdefault(cause, []).append(name)
        parts = [f"{' and '.join(names)} ({cause})" for cause, names in by_cause.items()]
        return one_line(f"note: left out {'; '.join(parts)}") if parts else None

    def _applies(self, video: Path, name: str) -> bool:
        if name not in self.store.makers:
            raise CutlineError(f"there is no track {name!r}; choose from {', '.join(TRACKS)}")
        return probe(video).has_pictures or name not in _OF_PICTURES

    def _store_for(self, video: Path, name: str) -> TrackStore:
        """Makes what the track needs, and returns a store without the makers that gave nothing."""
        needs = [need for need in self.store.makers[name].needs if need in self.store.makers]
        usable = [need for need in needs if self._applies(video, need)]
        made = self.tracks(video, usable, required=_ESSENTIAL.get(name, ()))
        if len(made) == len(needs):
            return self.store
        store = copy.copy(self.store)  # With the cues that it holds in memory.
        store.makers = {n: m for n, m in store.makers.items() if n in made or n not in needs}
        return store


def open_catalog(options: TrackOptions) -> Catalog:
    """Loads no model and imports no extra: each maker does so when it is first needed."""
    return Catalog(TrackStore(_makers(options), keeps=options.keeps))


def _makers(options: TrackOptions) -> list[TrackMaker]:
    scenes = SceneMaker(options.engine, rate=options.rate, longest=options.longest)
    speech = SpeechMaker(
        options.speech_model,
        language=options.language,
        soundtrack=options.soundtrack,
        subtitles=options.subtitles,
        context=options.context,
        screen_terms=options.screen_terms or options.engine.reads_tracks,
    )
    descriptions = DescriptionMaker(
        options.engine, soundtrack=options.soundtrack, context=options.context
    )
    engine = options.engine
    chapters = ChapterMaker(
        engine if options.summaries and isinstance(engine, Summariser) else None
    )
    return [ShotMaker(), scenes, speech, ReadingMaker(), TextMaker(), chapters, descriptions]
