"""No module or package imports itself by way of others, even in a function or for its types."""

import graphlib

import grimp
import pytest

PACKAGES = ("cutline", "serving", "tracks", "trainer", "preprocessing", "pipeline")


@pytest.fixture(scope="module")
def imports():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    assert len(graph.modules) > 100
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def assert_no_circle(edges):
    try:
        graphlib.TopologicalSorter({one: to - {one} for one, to in edges.items()}).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


def test_there_is_no_circle_of_modules(imports):
    assert_no_circle(imports)


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_there_is_no_circle_of_packages(imports, depth):
    def package(module):
        return ".".join(module.split(".")[:depth])

    edges = {}
    for module, imported in imports.items():
        edges.setdefault(package(module), set()).update(map(package, imported))
    assert_no_circle(edges)
