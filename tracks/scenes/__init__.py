"""The `shots` and `scenes` tracks: where a video is cut, and the stretches that get a caption."""
