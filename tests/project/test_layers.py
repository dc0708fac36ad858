"""Each layer of the package imports only from itself and earlier layers."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import glmkit

LAYERS = [
    "exceptions",
    "_messages",
    "_equivalents",
    "_arrays",
    "_progress",
    "datasets",
    "_data",
    "_formula",
    "_linalg",
    "_families",
    "_optimize",
    "_model",
    "_inference",
    "_reporting",
    "_pca",
    "_storage",
    "_plotting",
    "_methods",
    "rotated_pca",
    "decomposition",
    "comparison",
    "results",
    "tables",
    "api",
    "_estimators",
    "estimators",
    "__init__",
]
PACKAGE_DIRECTORY = Path(glmkit.__file__).parent


def find_imported_layers(source, package):
    """The layers that `source` imports, in any syntax. A name from the top-level package is in `__init__`."""
    modules = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            modules += [f"{parent}.{alias.name}" for alias in node.names]
    paths = [module.split(".") for module in modules]
    return {path[1] if path[1:] and path[1] in LAYERS else "__init__" for path in paths if path[0] == "glmkit"}


def test_no_module_imports_a_later_layer():
    violations = set()
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        module = path.relative_to(PACKAGE_DIRECTORY).with_suffix("")
        imported = find_imported_layers(path.read_text(encoding="utf-8"), ".".join(["glmkit", *module.parts[:-1]]))
        violations |= {
            (module.as_posix(), layer) for layer in imported - {*LAYERS[: LAYERS.index(module.parts[0]) + 1]}
        }
    assert violations == set()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from glmkit import results", {"results"}),
        ("from glmkit import glm", {"__init__"}),
        ("import glmkit", {"__init__"}),
        ("import glmkit._model.fitting as fitting", {"_model"}),
        ("from .._plotting import curves", {"_plotting"}),
        ("from .. import api", {"api"}),
        ("lazy from glmkit.api import glm", {"api"}),
        ("def load():\n    from glmkit._pca import pipeline", {"_pca"}),
        ("import numpy", set()),
    ],
)
def test_every_import_syntax_is_detected(source, expected):
    assert find_imported_layers(source, "glmkit._data") == expected
