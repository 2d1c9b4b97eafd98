"""Using a model: videos to captions and timelines, by a trained model or a describer."""
