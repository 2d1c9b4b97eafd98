"""What a command does to its own process to start quickly and quietly. The API does none of it."""

from pipeline._moved import keep_old_modules

keep_old_modules(__name__)
