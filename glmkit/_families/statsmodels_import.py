"""Imports statsmodels without changing the process's warning filters."""

import sys
import threading
import warnings
from contextlib import suppress
from importlib import import_module

_IMPORT_LOCK = threading.Lock()


def import_statsmodels(module_name: str = "statsmodels.genmod.generalized_linear_model") -> None:
    """Import `module_name`, and remove the filters that the import adds, which would override the caller's own."""
    with _IMPORT_LOCK:
        if module_name in sys.modules:
            return
        previous_filters = list(warnings.filters)
        import_module(module_name)
        # Other threads may add filters of their own during the import, so the list is not restored as a whole.
        for entry in list(warnings.filters):
            category = entry[2]
            if entry not in previous_filters and category.__module__.startswith(("statsmodels.", "scipy.")):
                with suppress(ValueError):
                    warnings.filters.remove(entry)  # type: ignore[attr-defined]
