"""The process in which `lite.converted` traces Keras code. Its orders come on standard input."""

import pickle
import sys

import tensorflow as tf


def _main() -> None:
    make, in_8_bits, target = pickle.load(sys.stdin.buffer)
    function, inputs = make()
    specs = [tf.TensorSpec(shape, kind, f"input_{n}") for n, (shape, kind) in enumerate(inputs)]
    traced = tf.function(lambda *x: function(*x), specs, autograph=False).get_concrete_function()
    # Given no object that owns the variables, the converter makes constants of them.
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced])
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if in_8_bits else []
    target.write_bytes(converter.convert())


if __name__ == "__main__":
    _main()
