"""The narrated video: descriptions spoken, mixed into the sound, and put beside the picture."""
