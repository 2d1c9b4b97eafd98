"""What a worker does with an uploaded video, and how it calls the served model."""

import base64
import functools
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from grpc import StatusCode

from pipeline.errors import CutlineError, VideoError
from preprocessing.features.contract import Contract, Frames, by_input, padded
from preprocessing.features.key_frames import as_key_frames
from preprocessing.video import open_video
from serving.captioning import timeline as timelines
from serving.captioning.describer.choice import open_describer
from serving.captioning.endpoint import is_url
from serving.captioning.engine import Engine
from serving.server.client import SignatureEngine
from serving.server.exports import training_file
from serving.server.options import ServerOptions
from serving.server.protocol import Arrays, ServingError
from serving.server.receiving import Upload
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
_SECONDS_PER_CALL = 0.7  # So that a cancel takes effect within a second.
_MOST_FRAMES = 64  # In one call, which bounds its memory.


class ServedModel(SignatureEngine):
    """The served model, called with a few frames at a time, since a call cannot be cancelled.

    Args:
        predict: Runs a signature of the export, and returns its outputs and its version.
    """

    def __init__(self, predict: Callable[[str, Arrays], tuple[Arrays, int]]) -> None:
        self._call, self._frames_per_call = predict, 1
        self._last_seen: dict[bytes, np.ndarray] = {}

    def predict(self, signature: str, inputs: Arrays) -> tuple[Arrays, int]:
        return self._call(signature, inputs)

    def from_frames(self, videos: Sequence[Frames]) -> list[Caption]:
        if not self._can_be_sliced:
            return super().from_frames(videos)
        if self.uses_key_frames:
            videos = [as_key_frames(video) for video in videos]
        return self.from_features([self._activations(video) for video in videos])

    def segment(self, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
        if not self._can_be_sliced:
            return super().segment(frames)
        seen = self._activations(frames)
        outputs = self._predict("boundaries", padded([seen]))
        return seen, outputs["boundary_probability"][0, : len(seen)]

    def _describe(self) -> Contract:
        """Is called again for each new version, of which nothing is known yet."""
        self._last_seen = {}
        vars(self).pop("_can_be_sliced", None)
        return super()._describe()

    def _activations(self, frames: Frames) -> np.ndarray:
        """Returns [frames, width]. A frame that is repeated, as windows overlap, is sent once."""
        jpegs, known = by_input(frames)["frames"], self._last_seen
        new = [jpeg for jpeg in dict.fromkeys(jpegs) if jpeg not in known]
        while some := new[: self._frames_per_call]:
            began = time.monotonic()
            known.update(zip(some, super().segment(some)[0], strict=True))
            fitting = int(len(some) * _SECONDS_PER_CALL / max(time.monotonic() - began, 1e-6))
            self._frames_per_call = max(1, min(fitting, _MOST_FRAMES))
            del new[: len(some)]
        self._last_seen = {jpeg: known[jpeg] for jpeg in jpegs}
        return np.stack([known[jpeg] for jpeg in jpegs])

    @functools.cached_property
    def _can_be_sliced(self) -> bool:
        """Whether the model sees each frame by itself, and its export has `boundaries`."""
        contract = self.contract
        if contract.describes or [stream.name for stream in contract.streams] != ["appearance"]:
            return False
        try:
            self.predict("boundaries", padded([np.zeros((1, contract.width))]))
        except ServingError as error:
            if error.code != StatusCode.FAILED_PRECONDITION:
                raise
            return False
        return True


def describe(upload: Upload, options: ServerOptions, channel: Channel) -> None:
    """Reports each `step` with the `share` of it that is done, and `fields` of the result."""
    model = _captioner(options, channel)
    with _errors_with_senders_name(upload), _reporting_warnings(upload, channel):
        media = probe(upload.path)
        _check_duration(upload, media.duration, options)
        catalog = _catalog(model, upload, channel)
        step = "answer" if upload.question else "caption"
        channel.report(step=step, fields={"duration": round(media.duration, 3)})
        if upload.question:
            channel.report(fields=_answer(upload.question, catalog, upload, options))
        elif media.has_pictures:
            said = model.caption(upload.path)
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
    wanted = TRACKS if upload.tracks is None else upload.tracks
    reads_screen = not {"text", "chapters", "descriptions"}.isdisjoint(wanted)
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


def _answer(
    question: str, catalog: Catalog, upload: Upload, options: ServerOptions
) -> dict[str, Any]:
    """Returns the fields `answer` and `evidence`, as `cutline ask` finds them."""
    from serving.library.asking import ASKED_TRACKS, ask_tracks

    tracks = catalog.tracks(upload.path, ASKED_TRACKS)
    result = ask_tracks(question, upload.path, tracks, options.describer, options.describer_model)
    evidence = [
        {"start": piece.start, "end": piece.end, "track": piece.track, "text": piece.text}
        for piece in result.evidence
    ]
    answer = result.answer and {"text": result.answer, "confidence": None}
    return {"answer": answer, "evidence": evidence}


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
