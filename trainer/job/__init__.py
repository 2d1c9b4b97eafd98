"""One run, from a dataset to scores and an export, in one directory."""

from pipeline._moved import keep_old_modules

keep_old_modules(__name__)
