"""import-linter holds the layers, but overlooks a circle through a package's own __init__."""

from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("stream_cluster", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # A CycleError names the circle.
    assert {"stream_cluster.state.atomic", "stream_cluster.connectors.loop"} <= set(order)
