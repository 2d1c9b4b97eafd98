"""From videos and captions to TFRecords."""

from pipeline._moved import keep_old_modules

keep_old_modules(__name__)
