"""What makes a stage safe: errors, versioned directories, atomic writes, locks and progress."""

from pipeline._moved import keep_old_modules
from pipeline.telemetry import disable_telemetry

disable_telemetry()
keep_old_modules(__name__)
