"""What is said in a video: read from its subtitles, or recognised by Whisper."""
