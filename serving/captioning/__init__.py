"""Using a model: videos to captions and timelines, in this process or through a server."""
