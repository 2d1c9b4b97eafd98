"""TensorFlow Serving's messages, as the client and the embedded server both need them."""
