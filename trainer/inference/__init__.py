"""Captioning a user's videos, by a model in this process or behind a server."""
