"""Publishing and withdrawing versions, and TensorFlow Serving's configuration."""
