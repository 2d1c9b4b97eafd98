"""What is known of a video, as tracks of timed cues, and their renderings."""
