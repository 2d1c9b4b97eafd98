"""`cutline.describe`. It imports what it needs only when it is called."""

import logging
import os
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.errors import CutlineError, MissingError, one_line

if TYPE_CHECKING:
    from preprocessing.video import VideoInput
    from serving.captioning.engine import Engine
    from tracks.catalog import Catalog
    from tracks.formats.transcript import Description

log = logging.getLogger("cutline")


def describe(
    video: "VideoInput",
    tracks: str | Iterable[str] | None = None,
    *,
    fast: bool = False,
    model: "Engine | None" = None,
    describer: str | None = None,
    describer_model: str | None = None,
    speech_model: str | None = None,
    language: str | None = None,
    soundtrack: int | None = None,
    subtitles: bool = True,
    context: str | os.PathLike[str] | None = None,
) -> "Description":
    """What is said, shown and written in a video or a sound file.

    Args:
        video: A path, bytes or an open file. The tracks of a path are kept, so a rerun resumes.
        tracks: Any of shots, scenes, speech, text, chapters and descriptions. By default all,
            without those whose extra or download is missing.
        fast: Caption the scenes with the packaged model, in place of the describer.
        model: What `load` or `connect` returned, to caption the scenes with.
        describer, describer_model: As for `load`, in place of the usual describer.
        speech_model: The name of a Whisper model, such as "small", or a folder.
        language: The language that is spoken, such as "de". By default it is told from the sound.
        soundtrack: Which one to listen to, counted from 1.
        subtitles: Without it, speech is recognised even where the video has subtitles.
        context: A synopsis, names and terms to spell right, or a file that holds them.

    Returns:
        An object with the `duration`, the `tracks` by name, and `transcript(format)`. A track is
        a tuple of cues, each with `start`, `end`, `text` and `confidence`.

    Raises:
        CutlineError: If the file cannot be played, or a track that was named cannot be made.
    """
    from cutline.flags import context_text
    from preprocessing.video import as_path, name_of
    from tracks.catalog import TRACKS, TrackOptions, open_catalog

    if sum(map(bool, (fast, model, describer))) > 1:
        raise CutlineError("give a model, a describer or fast=True, not both")
    names = [tracks] if isinstance(tracks, str) else list(tracks or ())
    context = context_text(context)
    paths = [Path(video)] if isinstance(video, str | os.PathLike) else []
    options = TrackOptions(
        model or scene_model(names, fast, describer, describer_model, context=context),
        speech_model=speech_model,
        language=language,
        soundtrack=soundtrack,
        subtitles=subtitles,
        context=context,
        summaries=True,
        screen_terms=has_screen_text(names or TRACKS, paths),
        keeps=bool(paths),
    )
    catalog = open_catalog(options)
    with as_path(video) as path:
        description = described(catalog, path, names)
    if notice := catalog.notice():
        log.warning("%s", notice)
    return replace(description, video=name_of(video), path=description.path if paths else None)


def scene_model(
    names: Collection[str],
    fast: bool,
    describer: str | None = None,
    model: str | None = None,
    context: str = "",
) -> "Engine":
    """The describer, if the tracks `names` need it, and otherwise the packaged model."""
    from serving.captioning.describer.choice import open_describer
    from serving.captioning.engine import LocalModel

    if fast or (names and {"scenes", "chapters", "descriptions"}.isdisjoint(names)):
        return LocalModel()
    return open_describer(describer, model, context=context)


def has_screen_text(names: Collection[str], videos: Iterable[Path]) -> bool:
    """Whether the recogniser can have the text on the screen at no cost.

    It can if the tracks `names` need that text anyway, or if the cache has it for every video.
    """
    from tracks.store import cached_tracks

    is_cached = [any(cached_tracks(video, ["text"])) for video in videos]
    is_needed = {"text", "chapters", "descriptions"}.intersection(names)
    return bool(is_needed or (is_cached and all(is_cached)))


def described(
    catalog: "Catalog",
    video: Path,
    names: Collection[str],
    extended: bool = False,
    for_transcript: bool = False,
) -> "Description":
    """The tracks `names`, or if there are none, all that can be made.

    Descriptions that fit no pause are dropped, unless they are to be `extended`. A transcript shows
    neither shots nor descriptions beside scenes, so `for_transcript` does not make them.
    """
    from tracks.catalog import TRACKS
    from tracks.descriptions.maker import fitting
    from tracks.formats.transcript import Description
    from tracks.media import probe
    from tracks.scenes.maker import shots_in

    if unknown := [name for name in names if name not in TRACKS]:
        raise CutlineError(f"there is no track {unknown[0]!r}; choose from {', '.join(TRACKS)}")
    duration, tracks = probe(video).duration, {}
    wanted = [name for name in TRACKS if name in (names or catalog.store.makers)]
    if for_transcript and not names:
        wanted = [name for name in wanted if name not in ("shots", "descriptions")]
    to_make = [name for name in wanted if name != "shots" or "scenes" not in wanted]
    for number, name in enumerate(to_make, 1):
        log.info("%s: %s (%d of %d)", one_line(video.name), name, number, len(to_make))
        for track in catalog.tracks(video, [name], required=names).values():
            tracks[name] = track.cues
    left_out = {name: catalog.left_out[name] for name in to_make if name not in tracks}
    if left_out and not any(tracks.get(name) for name in ("scenes", "speech", "text")):
        raise MissingError(f"{video}: {next(iter(left_out.values()))}")
    if "shots" not in tracks and ("shots" in wanted or (for_transcript and "scenes" in left_out)):
        scenes = tracks.get("scenes")  # They save a second pass over every frame.
        shots = shots_in(scenes) if scenes else catalog.track(video, "shots").cues
        tracks = {"shots": shots, **tracks}
    if "descriptions" in tracks and not extended:
        tracks["descriptions"] = tuple(fitting(tracks["descriptions"]))
    return Description(str(video), duration, tracks, left_out, video.absolute())
