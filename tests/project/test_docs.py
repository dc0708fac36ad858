"""The examples in the README, the docs, the quick start and the docstrings all run."""

import doctest
import importlib
import inspect
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import glmkit as gk
from glmkit._formula.functions import CONSTANTS, CORE_FUNCTIONS, OVERRIDABLE_FUNCTIONS
from glmkit._formula.transforms import STATEFUL_TRANSFORMS

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|pycon)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

pytestmark = pytest.mark.filterwarnings("error::glmkit.GlmkitWarning", "ignore:More than 20 figures:RuntimeWarning")


def read_page(page):
    return page.read_text(encoding="utf-8")


def find_docstring_examples():
    modules = [
        importlib.import_module(module_info.name) for module_info in pkgutil.walk_packages(gk.__path__, "glmkit.")
    ]
    return [test for module in modules for test in doctest.DocTestFinder().find(module) if test.examples]


def find_public_calls():
    for name in gk.__all__:
        value = getattr(gk, name)
        if inspect.isfunction(value):
            yield value
        elif not issubclass(value, Exception):
            for member_name, member in inspect.getmembers(value, inspect.isfunction):
                if not member_name.startswith("_") and member.__module__.startswith("glmkit"):
                    yield member


def run_examples(text, names, title, line=0):
    """Check the output of each `>>>` in the text. What they assign stays in `names`."""
    test = doctest.DocTestParser().get_doctest(text, {}, title, title, line)
    test.globs, report = names, []
    result = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE).run(
        test, out=report.append, clear_globs=False
    )
    assert result.attempted and not result.failed, "".join(report)


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(read_page(page))], ids=lambda p: p.name)
def test_page_code_blocks_run_in_order(page):
    text, names = read_page(page), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        line = text.count("\n", 0, block.start(2))
        if block[1] == "pycon":
            run_examples(block[2], names, str(page), line)
        else:
            exec(compile("\n" * line + block[2], page, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)[^)]*\)", BLOCK.sub("", read_page(page)))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_formulas_page_names_every_function_and_constant():
    code = " ".join(re.findall(r"`([^`\n]+)`", read_page(ROOT / "docs" / "formulas.md")))
    assert {*STATEFUL_TRANSFORMS, *CORE_FUNCTIONS, *OVERRIDABLE_FUNCTIONS, *CONSTANTS} - set(
        re.findall(r"\w+", code)
    ) == set()


def test_quick_start_prints_its_tables_and_saves_its_plots(tmp_path):
    process = subprocess.run(
        [sys.executable, ROOT / "examples" / "quickstart.py"],
        capture_output=True,
        text=True,
        env=os.environ | {"MPLBACKEND": "Agg"},
    )
    assert process.returncode == 0, process.stderr
    for words in ("binomial family", "conf_high", "Proportion of Variance", "Loadings"):
        assert words in process.stdout
    assert {path.name for path in tmp_path.glob("*/*.png")} == {"fit.png", "scree.png", "biplot.png"}


@pytest.mark.parametrize("test", find_docstring_examples(), ids=lambda test: test.name)
def test_docstring_example_runs(test):
    names = {"gk": gk, "np": np, "pd": pd}
    if any(f".{base.__name__}." in test.name for base in gk.Fit.__mro__):
        run_examples(gk.Fit.__doc__, names, "Fit")
    run_examples(test.docstring, names, test.filename, test.lineno)


def test_every_public_call_has_an_example():
    calls = list(find_public_calls())
    assert {gk.glm, gk.Fit.predict, gk.PCAFit.transform, gk.Comparison.plot} <= set(calls)
    assert [call.__qualname__ for call in calls if ">>>" not in (call.__doc__ or "")] == []
