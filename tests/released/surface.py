"""Reads what the Cutline on the path offers: its functions' parameters, flags and signatures."""

import argparse
import importlib
import inspect


def parameters(value):
    """As in a `def`, such as "path, count=, *, fast=": a bare "=" stands for any default."""
    found = inspect.signature(value).parameters.values()
    bare = [p.replace(annotation=p.empty, default=p.default is p.empty and p.empty) for p in found]
    return str(inspect.Signature(bare))[1:-1].replace("=False", "=")


def flags():
    """By command and flag: how many values it takes, whether it is required, and its choices."""
    found = {}
    for command in importlib.import_module("cutline.cli").COMMANDS:
        parser = argparse.ArgumentParser(add_help=False)
        home = "trainer.task" if command == "train" else f"cutline.commands.{command}"
        importlib.import_module(home).add_flags(parser)
        for action in parser._actions:
            for flag in action.option_strings or ["ARGUMENT"]:
                choices = sorted(map(str, action.choices or ()))
                found[f"{command} {flag}"] = [action.nargs, action.required, choices]
    return found


def signatures(export):
    """By signature, direction and tensor: its type and shape."""
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    (graph,) = SavedModel.FromString((export / "saved_model.pb").read_bytes()).meta_graphs
    return {
        f"{name} {side} {key}": [tensor.dtype, [axis.size for axis in tensor.tensor_shape.dim]]
        for name, signature in graph.signature_def.items()
        for side in ("inputs", "outputs")
        for key, tensor in getattr(signature, side).items()
        if not name.startswith("_")
    }
