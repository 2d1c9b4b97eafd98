"""The embedded server: TensorFlow Serving's protocol, with nothing more to install."""
