"""What a worker does with an uploaded video."""

import base64
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.errors import CutlineError, VideoError
from preprocessing.video import open_video
from serving.captioning import timeline as timelines
from serving.captioning.describer.choice import open_describer
from serving.captioning.endpoint import is_url
from serving.captioning.engine import Engine
from serving.server.exports import training_file
from serving.server.options import ServerOptions
from serving.server.receiving import Upload
from serving.server.served_model import ServedModel
from serving.server.thumbnails import thumbnails
from serving.server.workers import Channel
from tracks.catalog import TRACKS, Catalog, TrackOptions, open_catalog
from tracks.cues import Caption, Cue, Timeline, Track
from tracks.formats import subtitles as formats
from tracks.formats.tables import as_json
from tracks.formats.transcript import Description
from tracks.media import probe
from tracks.scenes.maker import SceneMaker

log = logging.getLogger("cutline")


def describe(upload: Upload, options: ServerOptions, channel: Channel) -> None:
    """Reports each `step` with the `share` of it that is done, and `fields` of the result."""
    model = _captioner(options, channel)
    with _errors_with_senders_name(upload), _reporting_warnings(upload, channel):
        media = probe(upload.path)
        _check_duration(upload, media.duration, options)
        catalog = _catalog(model, upload, channel)
        step = "answer" if upload.question else "caption"
        channel.report(step=step, fields={"duration": round(media.duration, 3)})
        if upload.question or media.has_pictures:
            said = _answer(upload, options) if upload.question else model.caption(upload.path)
            confidence = as_json(said)["confidence"]
            channel.report(fields={step: {"text": str(said), "confidence": confidence}})
        _report_tracks(catalog, upload, channel)


def timeline(
    upload: Upload, options: ServerOptions, channel: Channel, illustrated: bool = False
) -> dict[str, Any]:
    """Returns the answer of `POST /timeline`, with thumbnails and a table if `illustrated`."""
    model = _captioner(options, channel)
    with _errors_with_senders_name(upload):
        video = open_video(upload.path)
        _check_duration(upload, video.duration, options)
        if _finds_scenes(model):
            result = model.with_one_model(
                lambda: timelines.timeline(model, upload.path, None, channel.report_count, video)
            )
        else:
            caption = model.caption(upload.path)
            result = Timeline(
                caption, (Cue.of(caption, video.start, video.start + video.duration),)
            )
        parts = result.segments
        entry = {**as_json(result), "vtt": formats.vtt(parts)}
        if illustrated:
            entry["csv"] = training_file((upload.name, p.start, p.end, p.caption) for p in parts)
            _add_thumbnails(upload, entry["segments"])
    return {**entry, "damage": video.damage}


def _captioner(options: ServerOptions, channel: Channel) -> Engine:
    if is_url(options.describer):
        return open_describer(options.describer, options.describer_model)
    return ServedModel(channel.predict)


def _report_tracks(catalog: Catalog, upload: Upload, channel: Channel) -> None:
    made: dict[str, Any] = {}

    def on_progress(track: str, share: float) -> None:
        if track not in made and track != "scenes":  # Scenes are counted in frames, which is finer.
            channel.report(step=track if track in TRACKS else None, share=share)

    catalog.on_progress = on_progress
    for name in TRACKS if upload.tracks is None else upload.tracks:
        channel.report(step=name)
        found = catalog.tracks(upload.path, [name], required=upload.tracks or ())
        made |= Description("", 0, {name: found[name].cues for name in found}).as_json()["tracks"]
        if name == "scenes" and made.get(name) and upload.thumbnails:
            _add_thumbnails(upload, made[name])
        reasons = catalog.left_out
        left_out = {n: _with_senders_name(reasons[n], upload) for n in reasons if n in TRACKS}
        channel.report(fields={"tracks": made, "left_out": left_out})


def _catalog(model: Engine, upload: Upload, channel: Channel) -> Catalog:
    reads_screen = upload.tracks is None or bool({"text", "chapters"} & {*upload.tracks})
    catalog = open_catalog(
        TrackOptions(model, language=upload.language, screen_terms=reads_screen, keeps=False)
    )
    catalog.store.makers["scenes"] = (
        SceneMaker(model, on_progress=channel.report_count)
        if _finds_scenes(model)
        else _OneScene(model)
    )
    return catalog


def _finds_scenes(model: Engine) -> bool:
    return bool(model.finder.contract.timeline_rate)


class _OneScene:
    """The `scenes` track of a model that has no boundary detector: the whole video."""

    name, needs = "scenes", ()

    def __init__(self, model: Engine) -> None:
        self._model = model

    def provenance(self, video: Path) -> Mapping[str, Any]:
        return {"model": self._model.identity}

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        opened = open_video(video)
        start, end = opened.start, opened.start + opened.duration
        # Chapters compare the vectors of scenes, so a lone scene's can be any.
        vectors = base64.b64encode(np.ones(1, "<f2").tobytes()).decode()
        yield Cue.of(
            self._model.caption(video), start, end, shots=[], times=[start], vectors=vectors
        )


def _answer(upload: Upload, options: ServerOptions) -> Caption:
    """An export holds one question, so the describer runs here, whatever model is served."""
    return open_describer(
        options.describer, options.describer_model, prompt=upload.question
    ).caption(upload.path)


def _add_thumbnails(upload: Upload, spans: list[dict[str, Any]]) -> None:
    middles = ((span["start"] + span["end"]) / 2 for span in spans)
    for span, picture in zip(spans, thumbnails(open_video(upload.path), middles), strict=True):
        span["thumbnail"] = "data:image/jpeg;base64," + base64.b64encode(picture).decode()


def _check_duration(upload: Upload, seconds: float, options: ServerOptions) -> None:
    if seconds > 60 * options.max_upload_minutes:
        raise VideoError(
            f"{upload.name}: over {options.max_upload_minutes} minutes; "
            "serve with a higher --max-upload-minutes"
        )


def _with_senders_name(message: str, upload: Upload) -> str:
    """Replaces the temporary path in a message by the name that the sender gave."""
    return message.replace(str(upload.path), upload.name)


@contextmanager
def _errors_with_senders_name(upload: Upload) -> Iterator[None]:
    try:
        yield
    except CutlineError as error:
        error.args = (_with_senders_name(str(error), upload),)
        raise


@contextmanager
def _reporting_warnings(upload: Upload, channel: Channel) -> Iterator[None]:
    """What a command would warn of, such as damage to the file, goes into the result."""
    warnings: list[str] = []

    def divert(record: logging.LogRecord) -> bool:
        text = _with_senders_name(record.getMessage().removeprefix("warning: "), upload)
        if record.levelno >= logging.WARNING and text not in warnings:
            warnings.append(text)
            channel.report(fields={"warnings": warnings})
        return False

    log.addFilter(divert)
    try:
        yield
    finally:
        log.removeFilter(divert)
