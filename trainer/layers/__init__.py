"""The papers' layers, in `keras.ops`, with equation numbers beside their lines."""
