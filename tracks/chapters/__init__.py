"""The `chapters` track: where the topics change, and a title for each."""
