"""An epoch's figures and sample captions: on stderr, in log.jsonl and in TensorBoard."""

import html
import json
import logging
from pathlib import Path
from typing import Any

from pipeline.atomic import atomic_path, make_way, sweep, write_text

log = logging.getLogger("cutline")


def announce(epoch: dict[str, Any]) -> None:
    line = f"Epoch {epoch['epoch']} ({epoch['seconds']:.0f} s): {epoch['phase']}"
    line += f" loss {epoch['loss']:.3f}"
    if "val_loss" in epoch:
        line += f", validation loss {epoch['val_loss']:.3f}"
        line += f", greedy CIDEr {epoch['val_CIDEr']:.1f}"
        line += f': "{epoch["samples"][0]["caption"]}"'
    log.info("%s", line)


def write_logs(job_dir: Path, epochs: list[dict[str, Any]]) -> None:
    """Writes both logs whole, so that they match the checkpoint however a run ended."""
    import tensorflow as tf

    events = job_dir / "tensorboard" / "events.out.tfevents.cutline"
    for folder in job_dir, events.parent:
        sweep(folder)
    _write_lines(job_dir / "log.jsonl", epochs)
    with atomic_path(events, overwrite=True) as draft, tf.io.TFRecordWriter(str(draft)) as writer:
        for epoch in epochs:
            event = tf.compat.v1.Event(step=epoch["epoch"], wall_time=epoch["finished_at"])
            for name, value in epoch.items():
                if isinstance(value, float) and name != "finished_at":
                    event.summary.value.add(tag=name, simple_value=value)
            if samples := epoch.get("samples"):
                text = "\n".join(f"{s['caption']}\t{s['reference']}" for s in samples)
                tensor = tf.make_tensor_proto(f"<pre>{html.escape(text)}</pre>")
                entry = event.summary.value.add(tag="samples", tensor=tensor)
                entry.metadata.plugin_data.plugin_name = "text"
            writer.write(event.SerializeToString())


def _write_lines(path: Path, epochs: list[dict[str, Any]]) -> None:
    text = "".join(json.dumps(epoch, ensure_ascii=False) + "\n" for epoch in epochs)
    if not (path.is_file() and text.encode().startswith(path.read_bytes())):
        make_way(path)
    write_text(path, text, overwrite=True)
