"""The jobs of indexing as an Apache Beam pipeline.

Each worker leaves a file for each video in a spool folder, which the one writer takes it from.
"""

import argparse
import base64
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import asdict, replace
from pathlib import Path
from threading import Lock, Thread

import apache_beam as beam
import numpy as np
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions

from pipeline.errors import CutlineError
from pipeline.manifest import fingerprint
from serving.library.database import SPOOL_NAME
from serving.library.extraction import Extractor, Job, Outcome
from serving.library.store import Contents, Frames
from tracks.cues import Cue, Track

_SECONDS_BETWEEN_LOOKS = 1.0
_MODELS = Lock()  # A worker's threads share them, and they take all of its cores anyway.


class BeamRunner:
    """A Runner. `arguments` are Beam's own, such as --runner=DataflowRunner.

    The spool is below --temp_location, or else below `folder`.
    """

    def __init__(self, arguments: Sequence[str], folder: Path) -> None:
        self._options = PipelineOptions(list(arguments))
        parsers: list[argparse.ArgumentParser] = []
        PipelineOptions([]).get_all_options(add_extra_args_fn=parsers.append)
        if unknown := parsers[0].parse_known_args(arguments)[1]:
            raise CutlineError(f"{unknown[0]} is an option of neither Cutline nor Beam")
        base = self._options.view_as(GoogleCloudOptions).temp_location or str(folder.absolute())
        self._spool = FileSystems.join(base, SPOOL_NAME)
        # Beam lists and deletes by pattern, and has no way to quote a `[` or a `*` in a path.
        self._is_local = not FileSystems.get_scheme(self._spool)

    def __call__(self, extract: Extractor, jobs: Iterable[Job]) -> Iterator[tuple[Job, Outcome]]:
        waiting = {self._file(extract, job): job for job in jobs}
        if waiting and self._is_local:
            Path(self._spool).mkdir(0o700, parents=True, exist_ok=True)
        yield from self._arrived(waiting)  # A run that was killed may have left some.
        if not waiting:
            return
        finished: Future[None] = Future()
        Thread(target=self._run, args=(extract, [*waiting.items()], finished), daemon=True).start()
        while not wait([finished], _SECONDS_BETWEEN_LOOKS).done:
            yield from self._arrived(waiting)
        yield from self._arrived(waiting)
        finished.result()
        for job in waiting.values():
            cause = f"no worker left its result in {self._spool}; can they all write there?"
            yield job, Outcome(None, errors=[f"{job.path}: {cause}"])

    def _file(self, extract: Extractor, job: Job) -> str:
        made_by = [extract.provenance(job.path, name, job.speech) for name in job.tracks]
        return str(
            FileSystems.join(self._spool, fingerprint([os.fspath(job.path), job.digest, made_by]))
        )

    def _arrived(self, waiting: dict[str, Job]) -> Iterator[tuple[Job, Outcome]]:
        for file in sorted(waiting.keys() & self._spooled() if waiting else ()):
            with FileSystems.open(file) as stream:
                outcome = _decoded(stream.read())
            yield waiting.pop(file), outcome
            if self._is_local:
                os.unlink(file)
            else:
                FileSystems.delete([file])

    def _spooled(self) -> set[str]:
        if self._is_local:
            return set(map(os.fspath, Path(self._spool).iterdir()))
        (listing,) = FileSystems.match([FileSystems.join(self._spool, "*")])
        return {entry.path for entry in listing.metadata_list}

    def _run(self, extract: Extractor, work: list[tuple[str, Job]], finished: Future[None]) -> None:
        try:
            with beam.Pipeline(options=self._options) as pipeline:
                _ = (
                    pipeline
                    | "Videos" >> beam.Create(work)
                    | "Extract" >> beam.Map(_do_job, extract)
                )
            finished.set_result(None)
        except Exception as error:  # Each runner has its own, with a worker's traceback inside.
            last = str(error).strip().rpartition("\n")[2]
            finished.set_exception(CutlineError(f"Beam: {last}"))


def _do_job(work: tuple[str, Job], extract: Extractor) -> None:
    file, job = work
    with _MODELS:
        encoded = _encoded(extract(job))
    # A runner may start one piece of work twice, so each attempt writes under its own name.
    draft = f"{file}.partial-{uuid.uuid4().hex}"
    with FileSystems.create(draft) as stream:
        stream.write(encoded)
    FileSystems.rename([draft], [file])


def _encoded(outcome: Outcome) -> bytes:
    if outcome.contents:
        frames = [
            [times.tolist(), base64.b64encode(vectors.astype("<f2").tobytes()).decode()]
            for times, vectors in outcome.contents.frames
        ]
        outcome = replace(outcome, contents=replace(outcome.contents, frames=frames))  # type: ignore[arg-type]
    return json.dumps(asdict(outcome)).encode()


def _decoded(encoded: bytes) -> Outcome:
    record = json.loads(encoded)
    if contents := record["contents"]:
        contents["tracks"] = {
            name: Track(name, tuple(Cue(**cue) for cue in track["cues"]), track["provenance"])
            for name, track in contents["tracks"].items()
        }
        contents["frames"] = [
            Frames(
                np.array(times), np.frombuffer(base64.b64decode(v), "<f2").reshape(len(times), -1)
            )
            for times, v in contents["frames"]
        ]
        record["contents"] = Contents(**contents)
    return Outcome(**record)
