"""Stops dependencies from reporting on the user.

ONNX Runtime writes a device id and sends events to Microsoft, and huggingface_hub tells the hub
about the machine. Each reads its variable once, as it is loaded. So `pipeline/__init__.py`, which
every command, worker and API call imports first, sets them.
"""

import os
import sys

OPT_OUTS = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def disable_telemetry() -> None:
    """Also turns it off in a library that the calling program has loaded already."""
    os.environ.update(OPT_OUTS)
    if onnxruntime := sys.modules.get("onnxruntime"):
        onnxruntime.disable_telemetry_events()
    if hub_constants := sys.modules.get("huggingface_hub.constants"):
        vars(hub_constants)["HF_HUB_DISABLE_TELEMETRY"] = True
