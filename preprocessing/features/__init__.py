"""From frames to streams of activations, and from those to the papers' codes."""
