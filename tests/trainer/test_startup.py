import gc
import importlib
import sys

import pytest

from preprocessing.runtime.quick_import import quick_import


def test_a_module_is_hidden_only_inside_and_only_if_not_loaded_yet(monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    monkeypatch.setattr(gc, "freeze", lambda: None)
    with quick_import(["colorsys", "gc"]):
        assert importlib.import_module("gc") is gc and not gc.isenabled()
        with pytest.raises(ImportError):
            importlib.import_module("colorsys")
    assert importlib.import_module("colorsys").ONE_THIRD and gc.isenabled()
