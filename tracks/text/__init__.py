"""The `text` track: what is written on the screen."""
