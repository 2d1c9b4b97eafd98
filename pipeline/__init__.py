"""What makes a stage safe: errors, versioned directories, atomic writes, locks and progress."""

from pipeline._moved import keep_old_modules

keep_old_modules(__name__)
