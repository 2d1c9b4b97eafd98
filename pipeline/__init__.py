"""What makes a stage safe: errors, versioned directories, atomic writes, locks and progress."""

from pipeline.telemetry import disable_telemetry

disable_telemetry()
