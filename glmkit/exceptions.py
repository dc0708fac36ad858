"""The exceptions and the warning that glmkit raises."""

import sys
import warnings
from types import FrameType


class GlmkitError(ValueError):
    """The base class of every glmkit error."""


class FormulaError(GlmkitError):
    """The formula cannot be parsed, or is ambiguous."""


class DataError(GlmkitError):
    """A column, a value or an argument is invalid for the call."""


class FitError(GlmkitError):
    """The model has no valid estimate, or the requested quantity is undefined for it."""


class GlmkitWarning(UserWarning):
    """The result is valid, but has a limitation that affects its interpretation."""


def emit_warning(message: str) -> None:
    """Emit a GlmkitWarning that is attributed to the nearest stack frame outside glmkit."""
    frame: FrameType | None = sys._getframe()
    stack_level = 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "glmkit":
        frame, stack_level = frame.f_back, stack_level + 1
    warnings.warn(message, GlmkitWarning, stacklevel=stack_level)
