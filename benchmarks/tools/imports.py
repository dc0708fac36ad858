"""Start a new interpreter and import one module."""

import compileall
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from benchmarks.workload import TimedCall


def prepare_import(module: str, _: pd.DataFrame) -> TimedCall:
    # `python -c` searches its working directory first, so it imports the checkout under test.
    checkout = Path(find_spec("glmkit").origin).parents[1]
    compileall.compile_dir(checkout / "glmkit", quiet=1)  # as pip does for the other libraries

    def run_call() -> None:
        subprocess.run([sys.executable, "-c", f"import {module}"], cwd=checkout, check=True)

    return run_call


TOOLS = {"glmkit": partial(prepare_import, "glmkit"), "statsmodels": partial(prepare_import, "statsmodels.formula.api")}
