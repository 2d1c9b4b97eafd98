"""From TFRecords to a trained, scored and exported model."""

from pipeline._moved import keep_old_modules

keep_old_modules(__name__)
