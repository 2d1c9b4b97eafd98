"""From an export to an endpoint: validation and push, servers and the client."""

from pipeline._moved import keep_old_modules

keep_old_modules(__name__)
