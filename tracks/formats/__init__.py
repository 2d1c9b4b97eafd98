"""Tracks as files: subtitles, transcripts, edit lists, clips and narration."""
