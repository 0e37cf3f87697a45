"""Rules for the package's source that no single module can keep by itself."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "subspacemiss"
TREES = {
    path.relative_to(PACKAGE).with_suffix("").parts: ast.parse(path.read_bytes())
    for path in PACKAGE.rglob("*.py")
}
#: A subpackage may import only those before it.
LAYERS = [
    "_kernels",
    "_linalg",
    "_data",
    "_columns",
    "_tuning",
    "_density",
    "_trees",
    "_completion",
    "_classifiers",
    "_imputer",
    "_storage",
]


def imports(module):
    """The dotted names that a module imports, at any depth of its code, split at the dots."""
    package = ".".join(["subspacemiss", *module[:-1]])
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from ([*source.split("."), alias.name] for alias in node.names)


def importers(*names):
    return {module[0] for module in TREES for name in imports(module) if set(names) & set(name)}


def test_imports_run_one_way():
    needs = {module[0]: set() for module in TREES}
    for module in TREES:
        for first, *rest in imports(module):
            if first == "subspacemiss":
                needs[module[0]] |= {rest[0] if rest else "__init__"} - {module[0]}
    assert {module[0] for module in TREES if len(module) > 1} <= set(LAYERS)
    for place, layer in enumerate(LAYERS):
        assert not needs.get(layer, set()) & set(LAYERS[place:]), layer
    TopologicalSorter(needs).prepare()  # It raises on a cycle through the single modules.


def test_only_the_kernels_import_numba():
    assert importers("numba", "llvmlite") == {"_kernels"}


def test_compiled_code_lies_where_the_cache_key_looks():
    assert importers("Kernel", "helper", "jit") == {"_kernels"}


def test_nothing_uses_the_cached_property_whose_lock_a_fork_can_copy():
    assert not [module for module, tree in TREES.items() if "'cached_property'" in ast.dump(tree)]
